#pragma once

// What an answer does to its delivery and its subscription.

#include <random>
#include <string>
#include <vector>

#include "core/delivery.h"
#include "core/messages.h"

namespace webhooks {

struct RetryRules {
  int max_attempts = 8;
  Micros base = 5 * kSecond;
  Micros cap = kHour;
  std::vector<int> disable_on;
};

// The wait after the given failed attempt, counted from 1.
Micros backoff(const RetryRules& rules, int attempt, std::mt19937_64& random);

// The last two are faults on our side, which hold test deliveries as well.
enum class Hold : std::uint8_t { kBreaker, kRetryAfter, kMasterKey, kSender };

struct Health {
  Micros failing_since = kNever;
  Micros breaker_opened_at = kNever;
  Micros held_until = kLongAgo;
  Hold held_for = Hold::kBreaker;
  std::string disabled_reason;

  Micros probe_gap = 0;
  std::vector<Micros> failed_in_a_row;  // distinct deliveries

  [[nodiscard]] bool breaker_open() const { return breaker_opened_at != kNever; }
  void hold(Hold reason, Micros until);
};

enum class Fate : std::uint8_t {
  kSucceeded,
  kRetry,
  kProbeFailed,  // waits again, and uses no attempt
  kExhausted,
  kTerminal,
  // These two make no request.
  kPutOff,
  kErased,
};

enum class Turn : std::uint8_t { kNone, kNoted, kBreakerOpened, kRecovered, kDisabled };

struct Judgement {
  Fate fate = Fate::kSucceeded;
  Micros due = 0;           // of the next attempt, or the time of death
  Turn turn = Turn::kNone;  // of the subscription's health
};

struct Answer {
  const Delivery& delivery;
  const Result& result;
  bool probe;
  bool outdated;  // sent under a URL, key or state that has changed since, so it proves nothing bad
};

Judgement judge(const Answer& answer, const RetryRules& rules, Health& health, Micros now,
                std::mt19937_64& random);

}  // namespace webhooks
