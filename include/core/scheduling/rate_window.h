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

// A sliding window: no stretch of one period holds more than the limit. It is the receiver that counts,
// so a request takes its place from when it must have arrived, not from when it left.
class RateWindow {
 public:
  // When the next request may leave.
  Micros opens_at(const Rate& rate, Micros now);
  void take(const Rate& rate, Micros sent_at, std::int64_t requests = 1);
  void answered(const Rate& rate, Micros sent_at, Micros now);
  // Undoes take() for one request that has not left after all.
  void cancel(const Rate& rate, Micros sent_at);

  // When a delivery that has to wait should come back: from `earliest` on, and after those already put off.
  // Those put off `again` are spaced out separately, so they neither go to the back nor all return at once.
  Micros put_off(const Rate& rate, Micros earliest, bool again, Micros now);
  [[nodiscard]] bool has_waiters(Micros now) const { return last_return_[0] > now; }
  // Forgets those put off before the subscription changed, since they may have been discarded.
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
