#include "pg/history.h"

#include <netinet/in.h>

namespace webhooks::pg {

namespace {

constexpr Value kNull{InvalidOid, 0, true};

Value inet_value(const std::array<std::uint8_t, 16>& bytes) {
  in6_addr address{};
  std::memcpy(&address, bytes.data(), bytes.size());
  const bool mapped = IN6_IS_ADDR_V4MAPPED(&address);
  inet_struct value{};
  value.family = mapped ? PGSQL_AF_INET : PGSQL_AF_INET6;
  value.bits = mapped ? 32 : 128;
  std::ranges::copy(std::span(bytes).last(value.bits / 8), value.ipaddr);
  return to_value(
      std::string_view(reinterpret_cast<char*>(&value), offsetof(inet_struct, ipaddr) + value.bits / 8));
}

std::optional<Timestamp> unless_infinite(Micros instant) {
  return instant == kNever || instant == kLongAgo ? std::nullopt : std::optional(Timestamp{instant});
}

}  // namespace

void insert_history(Table& history, const Attempt& attempt, int attempts, std::string_view state) {
  const Delivery& delivery = attempt.dispatch.delivery;
  const Result& result = attempt.result;
  const auto text = [](std::string_view value) { return value.empty() ? kNull : to_value(value); };
  const auto& digest = result.cert_sha256;
  const std::array tls{'T', 'L', 'S', 'v', '1', '.', static_cast<char>('0' + result.tls_minor)};
  history.insert({to_value(delivery.event_at), to_value(attempt.started_at),
                  attempt.id.empty() ? kNull : to_value(static_cast<std::int32_t>(result.duration_us)),
                  to_value(attempts),
                  result.status == 0 ? kNull : to_value(static_cast<std::int16_t>(result.status)),
                  to_value(attempt.judgement.fate == Fate::kProbeFailed), to_value(false), text(state),
                  text(delivery.id), text(attempt.subscription().id), text(attempt.id), text(attempt.key_ids),
                  text(attempt.judgement.fate == Fate::kErased ? "erased" : attempt.error()),
                  result.remote_ip ? inet_value(*result.remote_ip) : kNull,
                  result.tls_minor == 0 ? kNull : text({tls.data(), tls.size()}),
                  digest ? text({reinterpret_cast<const char*>(digest->data()), digest->size()}) : kNull,
                  text(attempt.profile)});
}

void save_health(const Subscription& subscription) {
  static Query save("SELECT webhooks._save_health($1, $2, $3, $4, $5, $6, $7, $8)");
  if (subscription.gone) return;
  const Health& health = subscription.health;
  const bool limited =
      health.held_until <= GetCurrentTimestamp() && subscription.limited_until > health.held_until;
  const auto until = unless_infinite(limited ? subscription.limited_until : health.held_until);
  save.run(subscription.id, Timestamp{subscription.resumed_at}, unless_empty(health.disabled_reason),
           Timestamp{subscription.target.reset_at}, unless_infinite(health.failing_since),
           unless_infinite(health.breaker_opened_at), until,
           limited ? "rate_limit" : hold_name(health.held_for));
}

void save_hold(const Tenant& tenant) {
  static Query save(
      "INSERT INTO webhooks._tenant_hold VALUES ($1, $2) "
      "ON CONFLICT (tenant) DO UPDATE SET held_until = excluded.held_until");
  save.run(tenant.name, Timestamp{tenant.limited_until});
}

void save_consequences(const Attempt& attempt, bool died) {
  static Query verified("SELECT webhooks._verified($1, $2)");
  static Query notice(
      "SELECT webhooks._notice($1, $2, jsonb_build_object('delivery_id', $3, 'error', $4, 'reason', $5))");
  const Subscription& subscription = attempt.subscription();
  const Delivery& delivery = attempt.dispatch.delivery;
  const auto tell = [&](const char* type, std::string_view reason = {}) {
    notice.run(type, subscription.id, delivery.id, unless_empty(attempt.error()), unless_empty(reason));
  };
  if (attempt.challenge && attempt.judgement.fate == Fate::kSucceeded &&
      attempt.revision == subscription.revision) {
    verified.run(subscription.id, Timestamp{delivery.event_at});
  }
  if (died) tell("delivery.dead");
  if (attempt.judgement.turn == Turn::kBreakerOpened) tell("breaker.opened");
  if (attempt.judgement.turn == Turn::kRecovered) tell("breaker.recovered");
  if (attempt.judgement.turn == Turn::kDisabled)
    tell("subscription.disabled", subscription.health.disabled_reason);
}

}  // namespace webhooks::pg
