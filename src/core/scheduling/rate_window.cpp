#include "core/scheduling/rate_window.h"

#include <algorithm>

namespace webhooks {

namespace {

Micros rounded(const Rate& rate, Micros instant) {
  const Micros step = std::max<Micros>(rate.period / 128, 1);
  return (instant / step + 1) * step;
}

}  // namespace

Micros Rate::transit() const { return std::min(period / 4, kLongestTransit); }

Micros RateWindow::opens_at(const Rate& rate, Micros now) {
  while (!arrivals_.empty() && arrivals_.begin()->first + rate.period <= now) {
    used_ -= arrivals_.begin()->second;
    arrivals_.erase(arrivals_.begin());
  }
  Micros opens = now;
  std::int64_t used = used_;
  for (auto oldest = arrivals_.begin(); used >= rate.limit; used -= (oldest++)->second) {
    opens = oldest->first + rate.period;
  }
  return opens;
}

void RateWindow::take(const Rate& rate, Micros sent_at, std::int64_t requests) {
  const Micros arrival = rounded(rate, sent_at + rate.transit());
  arrivals_[arrival] += requests;
  used_ += requests;
  busy_until_ = std::max(busy_until_, arrival + rate.period);
}

void RateWindow::take_result(const Rate& rate, Micros sent_at, Micros now) {
  const auto assumed = arrivals_.find(rounded(rate, sent_at + rate.transit()));
  if (assumed == arrivals_.end() || assumed->first <= rounded(rate, now)) return;
  if (--assumed->second == 0) arrivals_.erase(assumed);
  ++arrivals_[rounded(rate, now)];
}

void RateWindow::cancel(const Rate& rate, Micros sent_at) {
  const auto assumed = arrivals_.find(rounded(rate, sent_at + rate.transit()));
  if (assumed == arrivals_.end()) return;
  if (--assumed->second == 0) arrivals_.erase(assumed);
  --used_;
}

Micros RateWindow::put_off(const Rate& rate, Micros earliest, bool again, Micros now) {
  put_off_at_ = now;
  Micros& end = last_return_[again ? 1 : 0];
  end = std::max(end + std::max<Micros>(rate.period / rate.limit, 1), earliest);
  return end;
}

void RateWindow::forget_waiters(Micros changed_at) {
  if (put_off_at_ < changed_at) last_return_.fill(kLongAgo);
}

}  // namespace webhooks
