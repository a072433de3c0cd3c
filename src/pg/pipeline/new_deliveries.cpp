#include "pg/pipeline/new_deliveries.h"

#include "pg/store/queue.h"

namespace webhooks::pg {

namespace {

// A delivery that has been in memory for longer than this is waiting for its receiver. It must not make the
// relay pause, which would delay other events.
constexpr Micros kLately = 250 * kMillisecond;

}  // namespace

void NewDeliveries::add(SubscriptionPtr subscription, Delivery delivery) {
  delivery.serial = first_serial_ + made_.size();
  made_.push_back({std::move(subscription), std::move(delivery)});
}

void NewDeliveries::offer(Micros now) {
  for (; offered_ < made_.size(); ++offered_) {
    auto& [subscription, delivery, spared] = made_[offered_];
    const std::size_t ready = subscription->backlog.ready(Lane::kFirst);
    // The scheduler moves the delivery if it keeps it. That leaves the times and keys, which queue() needs.
    scheduler_.offer(subscription, delivery, now);
    delivery.envelope.reset();
    if (subscription->backlog.ready(Lane::kFirst) > ready) {
      offered_at_[subscription] = now;
    } else if (is_fast_with_backlog(*subscription)) {
      overflowed_[subscription->tenant().name] = {subscription, now};
    }
  }
}

bool NewDeliveries::spare(const Delivery& delivery) {
  if (delivery.serial < first_serial_) return false;
  made_.at(delivery.serial - first_serial_).spared = true;
  return true;
}

void NewDeliveries::queue(Transaction& transaction) {
  if (made_.empty()) return;
  Queue queue(transaction);
  for (const auto& [subscription, delivery, spared] : made_) {
    if (!spared) queue.insert(*subscription, delivery);
  }
}

void NewDeliveries::committed(Micros now) {
  offer(now);
  clear();
}

bool NewDeliveries::rolled_back(Micros now) {
  std::unordered_set<SubscriptionPtr> offered_to;
  for (const Made& made : std::span(made_).first(offered_)) offered_to.insert(made.subscription);
  for (const SubscriptionPtr& subscription : offered_to) scheduler_.reread(subscription, now);
  clear();
  return !offered_to.empty();
}

void NewDeliveries::clear() {
  first_serial_ += made_.size();
  made_.clear();
  offered_ = 0;
}

bool NewDeliveries::is_fast_with_backlog(const Subscription& subscription) const {
  return !subscription.backlog.at_end() && scheduler_.sendable_soon(subscription) >= 128;
}

bool NewDeliveries::is_catching_up(const std::string& tenant, Micros now) {
  // Pausing a tenant also delays its other subscriptions, so it still gets a turn after this long.
  constexpr Micros kLongestWait = 100 * kMillisecond;
  std::erase_if(overflowed_, [&](const auto& entry) { return entry.second.second + kLongestWait <= now; });
  const auto known = overflowed_.find(tenant);
  return known != overflowed_.end() && is_fast_with_backlog(*known->second.first);
}

std::size_t NewDeliveries::waiting(Micros now) {
  std::size_t count = 0;
  std::erase_if(offered_at_, [&](const auto& entry) {
    const auto& [subscription, offered_at] = entry;
    const bool counts = offered_at + kLately > now && subscription->backlog.ready(Lane::kFirst) > 0;
    count += counts ? scheduler_.sendable_soon(*subscription) : 0;
    return !counts;
  });
  return count;
}

}  // namespace webhooks::pg
