#include "sender/connection_queue.h"

#include <algorithm>
#include <utility>

#include "sender/transfer.h"

namespace webhooks::sender {
namespace {

constexpr Micros kSecondLook = 100 * kMillisecond;  // at a host that was refused another connection

// From this time on the pin gets a connection whatever it costs. The worker replaces a sender whose results
// are long overdue, so no request may wait for ever.
Micros overdue_at(const Pin& pin) {
  return pin.waiting.empty() ? kLongAgo : pin.waiting.front()->pinned_at() + 3 * kSecond;
}

}  // namespace

void ConnectionQueue::add(const std::shared_ptr<Pin>& pin) {
  if (!pin->waiting.empty() && !std::exchange(pin->queued, true)) line_up(pin);
}

void ConnectionQueue::review(const std::shared_ptr<Pin>& pin) {
  if (put_off_.erase({pin->put_off_until, pin}) > 0) line_up(pin);
}

void ConnectionQueue::line_up(std::shared_ptr<Pin> pin) {
  const bool fresh = !pin->waiting.empty() && pin->waiting.front()->is_fresh();
  Line& line = pin->load.needs_connection() ? lines_[fresh ? 0 : 1] : lines_[2];
  line.push_back(std::move(pin));
}

ConnectionQueue::Line* ConnectionQueue::next_line(Micros now) {
  Line* best = nullptr;
  for (Line& line : lines_) {
    if (line.empty()) continue;
    if (best == nullptr || overdue_at(*line.front()) < std::min(overdue_at(*best->front()), now))
      best = &line;
  }
  return best;
}

std::shared_ptr<Pin> ConnectionQueue::take(const SenderLoad& sender, Micros now) {
  while (!put_off_.empty() && put_off_.begin()->first <= now)
    line_up(put_off_.extract(put_off_.begin()).value().second);
  while (Line* line = next_line(now)) {
    std::shared_ptr<Pin> pin = std::move(line->front());
    line->pop_front();
    const Micros due = std::min(next_connection_at(pin->load, sender, now), overdue_at(*pin));
    if (due > now) {
      pin->put_off_until = std::min(due, now + kSecondLook);
      put_off_.emplace(pin->put_off_until, pin);
      continue;
    }
    pin->queued = false;
    if (!pin->waiting.empty()) return pin;
  }
  return nullptr;
}

Micros ConnectionQueue::due_at() const {
  if (!std::ranges::all_of(lines_, &Line::empty)) return kLongAgo;
  return put_off_.empty() ? kNever : put_off_.begin()->first;
}

}  // namespace webhooks::sender
