#include "server/limits.h"

#include <algorithm>

namespace webhooks::server {
namespace {

constexpr double kBurstSeconds = 5;

}  // namespace

RateLimit::RateLimit(std::size_t per_second, Clock::time_point now)
    : per_second_(static_cast<double>(per_second)), left_(kBurstSeconds * per_second_), counted_at_(now) {}

bool RateLimit::take(Clock::time_point now) {
  const std::chrono::duration<double> passed = now - counted_at_;
  counted_at_ = now;
  left_ = std::min(left_ + passed.count() * per_second_, kBurstSeconds * per_second_);
  if (left_ < 1) return false;
  left_ -= 1;
  return true;
}

void Semaphores::acquire(const std::string& name, std::size_t amount, std::function<void(Permit)> granted) {
  const Entry entry = semaphores_.try_emplace(name).first;
  entry->second.waiters.push_back({std::min(amount, capacity_), std::move(granted)});
  grant(entry);
}

std::optional<Permit> Semaphores::try_acquire(const std::string& name, std::size_t amount) {
  const auto entry = semaphores_.find(name);
  std::optional<Permit> permit;
  if (entry == semaphores_.end() ||
      (entry->second.waiters.empty() && entry->second.used + amount <= capacity_))
    acquire(name, amount, [&](Permit granted) { permit = std::move(granted); });
  return permit;
}

bool Semaphores::is_exhausted(const std::string& name) const {
  const auto entry = semaphores_.find(name);
  return entry != semaphores_.end() && entry->second.used == capacity_;
}

std::size_t Semaphores::waiting(const std::string& name) const {
  const auto entry = semaphores_.find(name);
  return entry == semaphores_.end() ? 0 : entry->second.waiters.size();
}

void Semaphores::grant(Entry entry) {
  Semaphore& semaphore = entry->second;
  // A waiter that has gone away drops its permit at once, which leads back here.
  if (semaphore.granting) return;
  semaphore.granting = true;
  while (!semaphore.waiters.empty() && semaphore.used + semaphore.waiters.front().amount <= capacity_) {
    const Waiter waiter = std::move(semaphore.waiters.front());
    semaphore.waiters.pop_front();
    semaphore.used += waiter.amount;
    waiter.granted(Permit(nullptr, [this, entry, amount = waiter.amount](void*) {
      entry->second.used -= amount;
      grant(entry);
    }));
  }
  semaphore.granting = false;
  if (semaphore.used == 0) semaphores_.erase(entry);
}

}  // namespace webhooks::server
