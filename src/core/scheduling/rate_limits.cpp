#include "core/scheduling/rate_limits.h"

#include <algorithm>
#include <utility>

namespace webhooks {

namespace {

Booking booking_of(const Tenant& tenant) { return {"tenant " + tenant.name, tenant.limits.rate}; }
Booking booking_of(const Subscription& subscription) {
  return {"subscription " + subscription.id, subscription.limits.rate};
}

Booking booking_of(const Subscription& subscription, const Delivery& delivery) {
  if (!subscription.limits.rate_per_type) return booking_of(subscription);
  return {"type " + delivery.envelope->type() + " " + subscription.id, subscription.limits.rate};
}

bool is_limited(const Subscription& subscription, const Delivery& delivery) {
  return subscription.limits.rate.limit > 0 && delivery.lane != Lane::kTest;
}

// Whether all the connections that the subscription has lately used are busy. Servers close idle ones within
// seconds.
bool needs_connection(Subscription& subscription, Micros now) {
  if (now - std::exchange(subscription.booked_at, now) > 4 * kSecond) subscription.connections = 0;
  if (subscription.in_flight < subscription.connections) return false;
  subscription.connections = subscription.in_flight + 1;
  return true;
}

}  // namespace

Micros RateLimits::opens_at(const Booking& booking, Micros now) {
  const Micros opens = windows_[booking.limiter].opens_at(booking.rate, now);
  if (booking.is_durable()) return opens;
  return std::max(opens, started_at_ + booking.rate.period + booking.rate.transit());
}

Micros RateLimits::opens_at(const Tenant& tenant, Micros now) {
  return tenant.limits.rate.limit > 0 ? opens_at(booking_of(tenant), now) : now;
}

Micros RateLimits::opens_at(const Subscription& subscription, Micros now) {
  return subscription.limits.rate.limit > 0 && !subscription.limits.rate_per_type
             ? opens_at(booking_of(subscription), now)
             : now;
}

Micros RateLimits::put_off(const Subscription& subscription, const Delivery& delivery, Micros now) {
  if (!is_limited(subscription, delivery) || !subscription.limits.rate_per_type) return now;
  const Booking booking = booking_of(subscription, delivery);
  const Micros opens = opens_at(booking, now);
  RateWindow& window = windows_[booking.limiter];
  window.forget_waiters(subscription.configured_at);
  if (opens <= now && (delivery.limited || !window.has_waiters(now))) return now;
  return window.put_off(booking.rate, opens, delivery.limited, now);
}

std::vector<Booking> RateLimits::take(Subscription& subscription, const Delivery& delivery, Micros now) {
  std::vector<Booking> bookings;
  if (subscription.tenant().limits.rate.limit > 0) bookings.push_back(booking_of(subscription.tenant()));
  if (is_limited(subscription, delivery)) bookings.push_back(booking_of(subscription, delivery));
  const bool connects = !bookings.empty() && needs_connection(subscription, now);
  for (Booking& booking : bookings) {
    if (connects) booking.lag = Rate::kLongestTransit - booking.rate.transit();
    book(booking, now + booking.lag, 1);
  }
  return bookings;
}

void RateLimits::take_result(const std::vector<Booking>& bookings, Micros sent_at, Micros now) {
  for (const Booking& booking : bookings) {
    windows_[booking.limiter].take_result(booking.rate, sent_at + booking.lag, now);
  }
}

void RateLimits::cancel(const std::vector<Booking>& bookings, Micros sent_at) {
  for (const Booking& booking : bookings)
    windows_[booking.limiter].cancel(booking.rate, sent_at + booking.lag);
}

bool RateLimits::postpone(std::vector<Booking>& bookings, Micros booked_at, Micros now) {
  cancel(bookings, booked_at);
  if (std::ranges::any_of(bookings, [&](const Booking& booking) { return opens_at(booking, now) > now; }))
    return false;
  for (Booking& booking : bookings) {
    booking.lag += now - booked_at;
    book(booking, booked_at + booking.lag, 1);
  }
  return true;
}

void RateLimits::book(const Booking& booking, Micros sent_at, std::int64_t requests) {
  windows_[booking.limiter].take(booking.rate, sent_at, requests);
}

void RateLimits::forget_idle(Micros now) {
  std::erase_if(windows_, [&](const auto& entry) { return entry.second.idle(now); });
}

}  // namespace webhooks
