#pragma once

// What a result does to its delivery and its subscription.

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "core/messages.h"
#include "core/scheduling/delivery.h"

namespace webhooks {

// In `retry_on` and `succeed_on`, a single digit stands for a class: 5 is 5xx.
struct RetryRules {
  int max_attempts = 0;
  Micros base = 0;
  Micros cap = 0;
  std::vector<int> disable_on;
  std::vector<int> retry_on;
  std::vector<int> succeed_on;
  // Whether a forbidden destination is tried again, instead of disabling the subscription.
  bool retry_refused = false;
};

// The wait after the given failed attempt, counted from 1: as planned, and with jitter.
Micros planned_backoff(Micros base, Micros cap, int attempt);
Micros backoff(const RetryRules& rules, int attempt, std::mt19937_64& random);

// Why a subscription is held because of its receiver. Test deliveries are sent all the same.
enum class Hold : std::uint8_t { kBreaker, kRetryAfter };
// Why a subscription is held by a fault on our side. This holds test deliveries as well.
enum class Fault : std::uint8_t { kMasterKey, kSender };

struct Health {
  Micros failing_since = kNever;
  Micros breaker_opened_at = kNever;
  Micros held_until = kLongAgo;
  Micros fault_until = kLongAgo;
  Micros awaits_token_until = kLongAgo;  // never stored, and holds test deliveries as well
  Hold held_for = Hold::kBreaker;
  Fault fault = Fault::kSender;
  std::string disabled_reason;

  Micros probe_gap = 0;
  // The event_at of each different delivery that has failed since the last success.
  std::vector<Micros> failed_in_a_row;

  [[nodiscard]] bool breaker_open() const { return breaker_opened_at != kNever; }
  [[nodiscard]] Micros opens_for_tests_at() const { return std::max(fault_until, awaits_token_until); }
  [[nodiscard]] Micros opens_at() const { return std::max(held_until, opens_for_tests_at()); }
  void hold(Hold reason, Micros until);
};

// What happens to a delivery once the scheduler has picked it.
enum class Outcome : std::uint8_t {
  kSucceeded,
  kRetry,
  kProbeFailed,   // waits again, and uses no attempt
  kTokenRefused,  // likewise, to be tried once more with a new OAuth2 token
  kExhausted,
  kTerminal,
  // These make no request.
  kPutOff,
  kErased,
  kTemplateFailed,
};

constexpr bool is_dead(Outcome outcome) {
  return outcome == Outcome::kExhausted || outcome == Outcome::kTerminal ||
         outcome == Outcome::kTemplateFailed;
}
constexpr bool uses_attempt(Outcome outcome) {
  return outcome == Outcome::kSucceeded || outcome == Outcome::kRetry || outcome == Outcome::kExhausted ||
         outcome == Outcome::kTerminal;
}
// Whether the delivery is no longer pending.
constexpr bool is_final(Outcome outcome) {
  return outcome == Outcome::kSucceeded || outcome == Outcome::kErased || is_dead(outcome);
}

// kNoted is a change that must be stored, but raises no operational event.
enum class HealthChange : std::uint8_t { kNone, kNoted, kBreakerOpened, kRecovered, kDisabled };

struct Decision {
  Outcome outcome = Outcome::kSucceeded;
  Micros due = 0;                             // of the next attempt, or the time of death
  HealthChange change = HealthChange::kNone;  // of the subscription's health
};

struct EndedAttempt {
  const Delivery& delivery;
  const Result& result;
  bool probe;
  // The URL, key or state has changed since the request left, so the result does not affect health.
  bool outdated;
  bool challenge = false;
};

Decision decide(const EndedAttempt& ended, const RetryRules& rules, Health& health, Micros now,
                std::mt19937_64& random);

// The row as the decision leaves it.
Delivery apply_decision(Delivery delivery, const Decision& decision);

}  // namespace webhooks
