#pragma once

// The few pieces of libevent that the sender uses, and its clock. Every timer here is monotonic.

#include <event2/event.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <new>

#include "core/time.h"

namespace webhooks::sender {

template <auto Free>
struct Freer {
  void operator()(auto* object) const { Free(object); }
};

// Owns an object of a C library.
template <class T, auto Free>
using Owned = std::unique_ptr<T, Freer<Free>>;

template <class T>
T* allocated(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

Micros monotonic_now();

// A timer, or a watch on a descriptor. It is off until started.
class Watcher {
 public:
  Watcher(event_base* loop, std::function<void()> action) : Watcher(loop, -1, 0, std::move(action)) {}
  Watcher(event_base* loop, int fd, short what, std::function<void()> action);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  void watch(bool on);
  void fire_in(Micros delay);
  void cancel();

 private:
  std::function<void()> action_;
  Owned<event, event_free> event_;
  bool watching_ = false;
};

// Spreads out a burst of handshakes or lookups, by letting only so many start at once. Each keeps its place
// until it ends, but no longer than `hold`, so that peers that never answer cannot keep others out.
class Pacer {
 public:
  using Ticket = std::uint64_t;

  Pacer(std::size_t places, Micros hold) : places_(places), hold_(hold) {}

  // How long until a place is sure to be free; 0 when one is.
  Micros wait();
  Ticket enter();
  void leave(Ticket ticket) { entered_.erase(ticket); }

 private:
  std::size_t places_;
  Micros hold_;
  Ticket last_ = 0;
  std::map<Ticket, Micros> entered_;
};

}  // namespace webhooks::sender
