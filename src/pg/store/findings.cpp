#include "pg/store/findings.h"

namespace webhooks::pg {

namespace {

std::optional<Timestamp> unless_infinite(Micros instant) {
  return instant == kNever || instant == kLongAgo ? std::nullopt : std::optional(Timestamp{instant});
}

}  // namespace

void save_health(const Subscription& subscription) {
  static Query save("SELECT webhooks._save_health($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)");
  if (subscription.gone) return;
  const Health& health = subscription.health;
  const bool limited =
      health.held_until <= GetCurrentTimestamp() && subscription.limited_until > health.held_until;
  const auto until = unless_infinite(limited ? subscription.limited_until : health.held_until);
  save.run(subscription.id, Timestamp{subscription.resumed_at}, unless_empty(health.disabled_reason),
           Timestamp{subscription.target.reset_at}, unless_infinite(health.failing_since),
           unless_infinite(health.breaker_opened_at), until,
           limited ? "rate_limit" : hold_name(health.held_for), unless_infinite(health.fault_until),
           health.fault == Fault::kMasterKey ? "master_key" : "sender");
}

void forget_faults() {
  static Query forget("UPDATE webhooks._health SET fault = NULL, fault_until = NULL WHERE fault IS NOT NULL");
  forget.run();
}

void save_hold(const Tenant& tenant) {
  static Query save(
      "INSERT INTO webhooks._tenant_hold VALUES ($1, $2) "
      "ON CONFLICT (tenant) DO UPDATE SET held_until = excluded.held_until");
  save.run(tenant.name, Timestamp{tenant.limited_until});
}

void save_consequences(const Attempt& attempt, bool died) {
  static Query verified("SELECT webhooks._verified($1, $2)");
  const Subscription& subscription = attempt.subscription();
  const Delivery& delivery = attempt.dispatch.delivery;
  const auto tell = [&](const char* type, std::string_view reason = {}) {
    notice(type, subscription.id, delivery.id, attempt.error(), reason);
  };
  if (attempt.judgement.fate == Fate::kSucceeded && attempt.challenged_url == subscription.target.url) {
    verified.run(subscription.id, Timestamp{delivery.event_at});
  }
  if (died) tell("delivery.dead");
  if (attempt.judgement.change == HealthChange::kBreakerOpened) tell("breaker.opened");
  if (attempt.judgement.change == HealthChange::kRecovered) tell("breaker.recovered");
  if (attempt.judgement.change == HealthChange::kDisabled) {
    tell("subscription.disabled", subscription.health.disabled_reason);
  }
}

void notice(const char* type, std::string_view subscription_id, std::string_view delivery_id,
            std::string_view error, std::string_view reason) {
  static Query note("SELECT webhooks._notice($1, $2, $3, $4, $5)");
  note.run(type, subscription_id, delivery_id, unless_empty(error), unless_empty(reason));
}

}  // namespace webhooks::pg
