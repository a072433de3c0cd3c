#pragma once

// How requests share the server. None of this is thread-safe.

#include <chrono>
#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace webhooks::server {

using Clock = std::chrono::steady_clock;

// A token bucket that holds five seconds of its rate.
class RateLimit {
 public:
  RateLimit(std::size_t per_second, Clock::time_point now);
  bool take(Clock::time_point now);
  // Takes more for what has already been let in. Later requests wait until the debt is paid.
  void charge(std::size_t requests) { left_ -= static_cast<double>(requests); }

 private:
  double per_second_;
  double left_;
  Clock::time_point counted_at_;
};

// Gives back what was taken from a semaphore when it is destroyed.
using Permit = std::shared_ptr<void>;

// One semaphore for each name, each with the same capacity. Those who wait are served in order.
class Semaphores {
 public:
  explicit Semaphores(std::size_t capacity) : capacity_(capacity) {}

  // An amount above the capacity takes all of it.
  void acquire(const std::string& name, std::size_t amount, std::function<void(Permit)> granted);
  // Null if it would have to wait.
  [[nodiscard]] std::optional<Permit> try_acquire(const std::string& name, std::size_t amount);
  [[nodiscard]] bool is_exhausted(const std::string& name) const;
  [[nodiscard]] std::size_t waiting(const std::string& name) const;

 private:
  struct Waiter {
    std::size_t amount;
    std::function<void(Permit)> granted;
  };
  struct Semaphore {
    std::size_t used = 0;
    bool granting = false;
    std::deque<Waiter> waiters;
  };
  using Entry = std::map<std::string, Semaphore>::iterator;

  void grant(Entry entry);

  std::size_t capacity_;
  std::map<std::string, Semaphore> semaphores_;  // only those in use
};

}  // namespace webhooks::server
