#include "sender/loop.h"

#include <chrono>

namespace webhooks::sender {

Micros monotonic_now() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::microseconds>(now).count();
}

Watcher::Watcher(event_base* loop, int fd, short what, std::function<void()> action)
    : action_(std::move(action)),
      event_(allocated(event_new(
          loop, fd, static_cast<short>(what == 0 ? 0 : what | EV_PERSIST),
          [](int, short, void* self) { static_cast<Watcher*>(self)->action_(); }, this))) {}

void Watcher::watch(bool on) {
  if (on == watching_) return;
  watching_ = on;
  if (on) {
    event_add(event_.get(), nullptr);
  } else {
    event_del(event_.get());
  }
}

void Watcher::fire_in(Micros delay) {
  if (delay <= 0) {
    event_active(event_.get(), EV_TIMEOUT, 0);  // runs in this pass of the loop, without another poll
    return;
  }
  const timeval time = {delay / kSecond, delay % kSecond};
  event_add(event_.get(), &time);
}

void Watcher::cancel() { event_del(event_.get()); }

Micros Pacer::wait() {
  if (entered_.size() < places_) return 0;
  const Micros left = entered_.begin()->second + hold_ - monotonic_now();
  if (left > 0) return left;
  entered_.erase(entered_.begin());
  return 0;
}

Pacer::Ticket Pacer::enter() {
  entered_.emplace(++last_, monotonic_now());
  return last_;
}

}  // namespace webhooks::sender
