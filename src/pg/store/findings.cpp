#include "pg/store/findings.h"

#include "pg/support/query.h"

namespace webhooks::pg {

std::string_view hold_name(Hold hold) { return hold == Hold::kBreaker ? "breaker" : "retry_after"; }

void save_health(const Subscription& subscription, Micros now) {
  static Query save("SELECT webhooks._save_health($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)");
  if (subscription.gone) return;
  const Health& health = subscription.health;
  const bool limited = health.held_until <= now && subscription.limited_until > health.held_until;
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
      "INSERT INTO webhooks._tenant_hold (tenant, held_until) VALUES ($1, $2) "
      "ON CONFLICT (tenant) DO UPDATE SET held_until = excluded.held_until");
  save.run(tenant.name, Timestamp{tenant.limited_until});
}

void save_verified(const Subscription& subscription, Micros challenged_at) {
  static Query save("SELECT webhooks._verified($1, $2)");
  save.run(subscription.id, Timestamp{challenged_at});
}

void save_stats(const Stats& stats) {
  static Query add("SELECT webhooks._count($1, $2, $3)");
  std::vector<std::string_view> tenants;
  std::vector<std::string> names;
  std::vector<std::int64_t> amounts;
  stats.each([&](std::string_view tenant, std::string name, std::int64_t amount) {
    tenants.push_back(tenant);
    names.push_back(std::move(name));
    amounts.push_back(amount);
  });
  add.run(tenants, names, amounts);
}

void save_notice(const char* type, std::string_view subscription_id, std::string_view delivery_id,
                 std::string_view error, std::string_view detail, std::string_view reason) {
  static Query note("SELECT webhooks._notice($1, $2, $3, $4, $5, error_detail => $6)");
  note.run(type, subscription_id, delivery_id, unless_empty(error), unless_empty(reason),
           unless_empty(detail));
}

void save_booking(const StoredBooking& booking) {
  static Query insert(
      "INSERT INTO webhooks._rate_booking (limiter, at, requests, expires_at) VALUES ($1, $2, $3, $4)");
  insert.run(booking.limiter, Timestamp{booking.at}, booking.requests,
             Timestamp{booking.at + booking.period});
}

std::vector<StoredBooking> live_bookings() {
  static Query live(
      "SELECT limiter, at, requests, expires_at FROM webhooks._rate_booking "
      "WHERE expires_at > now() - interval '3 seconds'");
  std::vector<StoredBooking> bookings;
  live.each([&](Row& row) {
    StoredBooking booking{row.next<std::string>(), row.next<Micros>(), row.next<int>(), 0};
    booking.period = row.next<Micros>() - booking.at;
    bookings.push_back(std::move(booking));
  });
  return bookings;
}

}  // namespace webhooks::pg
