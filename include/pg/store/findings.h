#pragma once

// What the worker finds out about subscriptions and tenants, and the operational events that tell of it.

#include "core/scheduling/subscription.h"
#include "core/stats.h"

namespace webhooks::pg {

std::string_view hold_name(Hold hold);

void save_health(const Subscription& subscription, Micros now);
// Forgets the faults that an earlier worker saved. If one still exists, the next request will find it again.
void forget_faults();
void save_hold(const Tenant& tenant);
void save_verified(const Subscription& subscription, Micros challenged_at);
void save_stats(const Stats& stats);

// `type` is the operational event's, without its prefix.
void save_notice(const char* type, std::string_view subscription_id, std::string_view delivery_id,
                 std::string_view error, std::string_view detail = {}, std::string_view reason = {});

// Requests that count against a rate limit with a long period, stored so that a restart cannot forget them.
struct StoredBooking {
  std::string limiter;
  Micros at;
  int requests;
  Micros period;
};
void save_booking(const StoredBooking& booking);
std::vector<StoredBooking> live_bookings();

}  // namespace webhooks::pg
