#include "core/rate_limits.h"

#include <algorithm>
#include <utility>

namespace webhooks {

namespace {

Booking booking_of(const Tenant& tenant) { return {"tenant " + tenant.name, tenant.limits.rate}; }
Booking booking_of(const Flow& flow) { return {"subscription " + flow.id, flow.limits.rate}; }

Booking booking_of(const Flow& flow, const Delivery& delivery) {
  if (!flow.limits.rate_per_type) return booking_of(flow);
  return {"type " + delivery.envelope->type() + " " + flow.id, flow.limits.rate};
}

bool is_limited(const Flow& flow, const Delivery& delivery) {
  return flow.limits.rate.limit > 0 && delivery.lane != Lane::kTest;
}

// Whether all the connections that the flow has lately used are busy. Servers close idle ones within seconds.
bool needs_connection(Flow& flow, Micros now) {
  if (now - std::exchange(flow.booked_at, now) > 4 * kSecond) flow.connections = 0;
  if (flow.in_flight < flow.connections) return false;
  flow.connections = flow.in_flight + 1;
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

Micros RateLimits::opens_at(const Flow& flow, Micros now) {
  return flow.limits.rate.limit > 0 && !flow.limits.rate_per_type ? opens_at(booking_of(flow), now) : now;
}

Micros RateLimits::put_off(const Flow& flow, const Delivery& delivery, Micros now) {
  if (!is_limited(flow, delivery) || !flow.limits.rate_per_type) return now;
  const Booking booking = booking_of(flow, delivery);
  const Micros opens = opens_at(booking, now);
  RateWindow& window = windows_[booking.limiter];
  window.distrust_lines(flow.configured_at);
  if (opens <= now && (delivery.limited || !window.has_line(now))) return now;
  return window.put_off(booking.rate, opens, delivery.limited, now);
}

std::vector<Booking> RateLimits::take(Flow& flow, const Delivery& delivery, Micros now) {
  std::vector<Booking> bookings;
  if (flow.tenant().limits.rate.limit > 0) bookings.push_back(booking_of(flow.tenant()));
  if (is_limited(flow, delivery)) bookings.push_back(booking_of(flow, delivery));
  const bool connects = !bookings.empty() && needs_connection(flow, now);
  for (Booking& booking : bookings) {
    if (connects) booking.lag = Rate::kLongestTransit - booking.rate.transit();
    book(booking, now + booking.lag, 1);
  }
  return bookings;
}

void RateLimits::answered(const std::vector<Booking>& bookings, Micros sent_at, Micros now) {
  for (const Booking& booking : bookings) {
    windows_[booking.limiter].answered(booking.rate, sent_at + booking.lag, now);
  }
}

void RateLimits::book(const Booking& booking, Micros sent_at, std::int64_t requests) {
  windows_[booking.limiter].take(booking.rate, sent_at, requests);
}

void RateLimits::forget_idle(Micros now) {
  std::erase_if(windows_, [&](const auto& entry) { return entry.second.idle(now); });
}

}  // namespace webhooks
