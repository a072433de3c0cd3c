#include "sender/sessions.h"

namespace webhooks::sender {
namespace {

constexpr std::size_t kEmptySessionBytes = 1024;

Session copy_of(const SSL_SESSION* state, const Proof& proof) {
  return {decltype(Session::state)(SSL_SESSION_dup(state)), proof};
}

std::size_t ticket_bytes(const SSL_SESSION* state) {
  std::size_t size = 0;
  SSL_SESSION_get0_ticket(state, nullptr, &size);
  return size;
}

}  // namespace

void SessionCache::keep(const std::string& key, const SSL_SESSION* state, const Proof& proof) {
  const std::size_t bytes = kEmptySessionBytes + key.size() + ticket_bytes(state) + proof.chain_bytes;
  if (proof.at <= ended_at_ || bytes > kMaxSessionBytes) return;
  if (const auto previous = entries_.find(key); previous != entries_.end()) {
    if (!previous->second.session.state) return;
    erase(previous);
  }
  const auto entry = entries_.emplace(key, Entry{copy_of(state, proof), bytes, {}}).first;
  entry->second.age = by_age_.emplace(proof.at, &entry->first);
  bytes_ += bytes;
  while (bytes_ > kMaxBytes) erase_oldest();
}

std::optional<Session> SessionCache::find(const std::string& key, Micros now, std::time_t wall_clock) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return std::nullopt;
  const auto& [state, proof] = found->second.session;
  if (!state || now >= proof.at + kSessionLifetime || wall_clock >= proof.expires) return std::nullopt;
  return copy_of(state.get(), proof);
}

void SessionCache::suspend(const std::string& key) {
  if (const auto found = entries_.find(key); found != entries_.end()) found->second.session.state.reset();
}

void SessionCache::end_all(Micros now) {
  ended_at_ = now;
  while (!entries_.empty()) erase_oldest();
}

void SessionCache::forget_ended(Micros now) {
  while (!by_age_.empty() && by_age_.begin()->first + kSessionLifetime <= now) erase_oldest();
}

void SessionCache::erase(Entries::iterator entry) {
  bytes_ -= entry->second.bytes;
  by_age_.erase(entry->second.age);
  entries_.erase(entry);
}

}  // namespace webhooks::sender
