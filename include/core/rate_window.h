#pragma once

#include <cstdint>
#include <map>

#include "core/time.h"

namespace webhooks {

struct Rate {
  std::int64_t limit = 0;  // 0: none
  Micros period = kSecond;
  bool operator==(const Rate&) const = default;

  // The longest that a request is taken to need to reach its receiver.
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

  // A time from `earliest` on for one more request that has to wait, behind those already put off.
  Micros put_off(const Rate& rate, Micros earliest);
  [[nodiscard]] bool has_line(Micros now) const { return last_put_off_ > now; }

  [[nodiscard]] bool idle(Micros now) const { return busy_until_ < now && !has_line(now); }

 private:
  std::map<Micros, std::int64_t> arrivals_;  // rounded up, so that there are few
  std::int64_t used_ = 0;
  Micros busy_until_ = kLongAgo;
  Micros last_put_off_ = kLongAgo;
};

}  // namespace webhooks
