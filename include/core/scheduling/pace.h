#pragma once

#include <algorithm>
#include <cstdint>

#include "core/time.h"

namespace webhooks {

// Spreads work evenly over time, for webhooks.max_rate. Work is counted after it is done, and the next must
// wait until that has been paid for.
class Pace {
 public:
  // Work that starts up to this late is made up for. Any more would be a burst.
  static constexpr Micros kSlack = 20 * kMillisecond;

  // Units a second; 0 for no limit.
  void set_rate(std::int64_t rate) {
    if (rate != rate_) *this = {};
    rate_ = rate;
  }
  [[nodiscard]] std::int64_t rate() const { return rate_; }
  [[nodiscard]] Micros opens_at() const { return opens_at_; }

  void count(std::int64_t units, Micros now) {
    if (rate_ == 0) return;
    remainder_ += units * kSecond;
    opens_at_ = std::max(opens_at_, now - kSlack) + remainder_ / rate_;
    remainder_ %= rate_;
  }

 private:
  std::int64_t rate_ = 0;
  Micros opens_at_ = kLongAgo;
  std::int64_t remainder_ = 0;
};

}  // namespace webhooks
