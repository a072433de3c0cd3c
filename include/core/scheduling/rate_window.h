#pragma once

#include <array>
#include <cstdint>
#include <map>

#include "core/time.h"

namespace webhooks {

struct Rate {
  static constexpr Micros kLongestTransit = 3 * kSecond;  // the time allowed for connecting

  std::int64_t limit = 0;  // 0: none
  Micros period = kSecond;
  bool operator==(const Rate&) const = default;

  // The longest that a request is taken to need to reach its receiver over an open connection.
  [[nodiscard]] Micros transit() const;
};

// The bookings of one rate limit over the last period. No stretch of one period holds more than the limit.
// The limit must hold as the receiver sees it, so a request counts from when it must have arrived, not from
// when it left.
class RateWindow {
 public:
  // When the next request may leave.
  Micros opens_at(const Rate& rate, Micros now);
  void take(const Rate& rate, Micros sent_at, std::int64_t requests = 1);
  void take_result(const Rate& rate, Micros sent_at, Micros now);
  // Undoes take() for one request that has not left after all.
  void cancel(const Rate& rate, Micros sent_at);

  // Returns the time at which a delivery that has to wait should be tried: from `earliest` on, and after the
  // deliveries that were already put off. Those that are put off `again` are spaced out separately, so that
  // they neither go to the back of the line nor all return at once.
  Micros put_off(const Rate& rate, Micros earliest, bool again, Micros now);
  [[nodiscard]] bool has_waiters(Micros now) const { return last_return_[0] > now; }
  // Forgets the deliveries that were put off before the subscription changed, since they may have been
  // discarded.
  void forget_waiters(Micros changed_at);

  [[nodiscard]] bool idle(Micros now) const { return busy_until_ < now && !has_waiters(now); }

 private:
  std::map<Micros, std::int64_t> arrivals_;  // requests by time, which is rounded up to keep the map small
  std::int64_t used_ = 0;
  Micros busy_until_ = kLongAgo;
  std::array<Micros, 2> last_return_{kLongAgo, kLongAgo};
  Micros put_off_at_ = kLongAgo;
};

}  // namespace webhooks
