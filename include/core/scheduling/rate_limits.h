#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/scheduling/subscription.h"

namespace webhooks {

// One request as counted by one rate limit.
struct Booking {
  std::string limiter;
  Rate rate;
  Micros lag = 0;  // how much later it may arrive, as it must first connect or fetch a token

  // A limit must hold across a restart. So if its period is long, the booking is saved in the database before
  // the request leaves. If it is short, the scheduler instead waits for one period when it starts.
  [[nodiscard]] bool is_durable() const { return rate.period > 2 * kSecond; }
};

// The windows of every tenant, subscription and event type that has a rate limit.
class RateLimits {
 public:
  explicit RateLimits(Micros started_at) : started_at_(started_at) {}

  Micros opens_at(const Tenant& tenant, Micros now);
  Micros opens_at(const Subscription& subscription, Micros now);
  // For a limit per event type: the later time at which this delivery should come back, else `now`.
  Micros put_off(const Subscription& subscription, const Delivery& delivery, Micros now);

  std::vector<Booking> take(Subscription& subscription, const Delivery& delivery, Micros now);
  void take_result(const std::vector<Booking>& bookings, Micros sent_at, Micros now);
  void cancel(const std::vector<Booking>& bookings, Micros sent_at);
  // Moves the bookings to `now`, for a request that leaves late. If a limit has no room now, it cancels them
  // and returns false.
  bool postpone(std::vector<Booking>& bookings, Micros booked_at, Micros now);
  void book(const Booking& booking, Micros sent_at, std::int64_t requests);
  void forget_idle(Micros now);

 private:
  Micros opens_at(const Booking& booking, Micros now);

  Micros started_at_;
  std::unordered_map<std::string, RateWindow> windows_;
};

}  // namespace webhooks
