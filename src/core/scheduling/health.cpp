#include "core/scheduling/health.h"

#include <algorithm>
#include <cmath>

namespace webhooks {

namespace {

constexpr std::size_t kBreakerFailures = 10;
constexpr Micros kMaxProbeGap = 5 * kMinute - 5 * kSecond;  // leaves time to read and connect
constexpr Micros kDisableAfter = 5 * kDay;

// How closely a list names a status. The closer of two lists wins.
enum class Match : std::uint8_t { kNone, kClass, kStatus };

Match match(const std::vector<int>& list, int status) {
  if (std::ranges::find(list, status) != list.end()) return Match::kStatus;
  return std::ranges::find(list, status / 100) != list.end() ? Match::kClass : Match::kNone;
}

bool is_success(const EndedAttempt& ended, const RetryRules& rules) {
  const int status = ended.result.status;
  // If a subscriber could choose which answer passes a challenge, it could verify anybody's URL.
  if (ended.challenge) return status / 100 == 2;
  if (status == 0 || match(rules.disable_on, status) != Match::kNone) return false;
  Match success = match(rules.succeed_on, status);
  // A list such as {409} adds to 2xx. Only one that names a 2xx status leaves the others out.
  if (status / 100 == 2 && std::ranges::none_of(rules.succeed_on, [](int each) { return each / 100 == 2; }))
    success = Match::kClass;
  return success != Match::kNone && success >= match(rules.retry_on, status);
}

bool is_retryable(const Result& result, const RetryRules& rules) {
  return result.failure != Failure::kNone || match(rules.retry_on, result.status) != Match::kNone;
}

HealthChange succeed(Health& health) {
  health.failed_in_a_row.clear();
  if (health.failing_since == kNever) return HealthChange::kNone;
  health.failing_since = kNever;
  if (!health.breaker_open()) return HealthChange::kNoted;
  health.breaker_opened_at = kNever;
  if (health.held_for == Hold::kBreaker) health.held_until = kLongAgo;
  return HealthChange::kRecovered;
}

HealthChange disable(Health& health, std::string reason) {
  if (!health.disabled_reason.empty()) return HealthChange::kNone;
  health.disabled_reason = std::move(reason);
  return HealthChange::kDisabled;
}

void schedule_probe(Health& health, const RetryRules& rules, Micros after) {
  health.probe_gap = std::clamp(2 * health.probe_gap, std::min(rules.base, 5 * kSecond), kMaxProbeGap);
  health.hold(Hold::kBreaker, after + health.probe_gap);
}

// Any failure starts the five days after which a subscription is disabled.
HealthChange note_failure(Health& health, Micros now) {
  if (health.failing_since == kNever) {
    health.failing_since = now;
    return HealthChange::kNoted;
  }
  return now - health.failing_since >= kDisableAfter ? disable(health, "failing") : HealthChange::kNone;
}

// Only a failure that is retried counts towards the breaker, since waiting does not mend the others.
HealthChange fail(Health& health, const RetryRules& rules, const Delivery& delivery, Micros now) {
  const HealthChange change = note_failure(health, now);
  if (now - health.failing_since >= kDisableAfter || health.breaker_open()) return change;

  auto& failed = health.failed_in_a_row;
  if (std::ranges::find(failed, delivery.event_at) == failed.end()) failed.push_back(delivery.event_at);
  if (failed.size() < kBreakerFailures) return change;
  failed.clear();
  health.breaker_opened_at = now;
  health.probe_gap = 0;
  schedule_probe(health, rules, now);
  return HealthChange::kBreakerOpened;
}

Decision retry(const EndedAttempt& ended, const RetryRules& rules, Micros earliest, Micros now,
               std::mt19937_64& random) {
  const int attempt = ended.delivery.spent + 1;
  if (ended.probe) return {Outcome::kProbeFailed, earliest};
  if (attempt >= rules.max_attempts) return {Outcome::kExhausted, now};
  return {Outcome::kRetry, std::max(earliest, now + backoff(rules, attempt, random))};
}

}  // namespace

Micros planned_backoff(Micros base, Micros cap, int attempt) {
  return static_cast<Micros>(
      std::min(static_cast<double>(base) * std::pow(4.0, attempt - 1), static_cast<double>(cap)));
}

Micros backoff(const RetryRules& rules, int attempt, std::mt19937_64& random) {
  const auto cap = static_cast<double>(rules.cap);
  const auto delay = static_cast<double>(planned_backoff(rules.base, rules.cap, attempt));
  return static_cast<Micros>(std::uniform_real_distribution(0.8 * delay, std::min(1.2 * delay, cap))(random));
}

void Health::hold(Hold reason, Micros until) {
  if (until <= held_until) return;
  held_until = until;
  held_for = reason;
}

Decision decide(const EndedAttempt& ended, const RetryRules& rules, Health& health, Micros now,
                std::mt19937_64& random) {
  const Result& result = ended.result;
  const bool success = is_success(ended, rules);
  if (ended.delivery.lane == Lane::kTest) return {success ? Outcome::kSucceeded : Outcome::kTerminal, now};
  if (success) return {Outcome::kSucceeded, now, ended.outdated ? HealthChange::kNone : succeed(health)};
  if (ended.outdated) return retry(ended, rules, now, now, random);

  if (result.failure == Failure::kRefused && !rules.retry_refused)
    return {Outcome::kTerminal, now, disable(health, "destination_refused")};
  if (match(rules.disable_on, result.status) != Match::kNone) {
    return {Outcome::kTerminal, now, disable(health, "http_" + std::to_string(result.status))};
  }

  const Micros held_until = health.held_until;
  if (ended.probe && health.breaker_open()) schedule_probe(health, rules, now - result.duration_us);
  Decision decision{Outcome::kTerminal, now};
  if (is_retryable(result, rules)) {
    const Micros asked = std::min(result.retry_after_s * kSecond, kHour);
    decision = retry(ended, rules, now + asked, now, random);
    decision.change = fail(health, rules, ended.delivery, now);
    if (asked > 0) {
      health.hold(Hold::kRetryAfter, now + asked);
    } else if (result.status == 429) {
      health.hold(Hold::kRetryAfter, now + std::min(rules.base, kSecond));
    }
  } else {
    decision.change = note_failure(health, now);
  }
  if (decision.change == HealthChange::kNone && health.held_until != held_until)
    decision.change = HealthChange::kNoted;
  return decision;
}

Delivery apply_decision(Delivery delivery, const Decision& decision) {
  const int used = uses_attempt(decision.outcome) ? 1 : 0;
  if (used > 0 || delivery.lane == Lane::kFirst) delivery.lane = Lane::kRetry;
  delivery.due = decision.due;
  delivery.limited = decision.outcome == Outcome::kPutOff;
  delivery.attempts += used;
  delivery.spent += used;
  return delivery;
}

}  // namespace webhooks
