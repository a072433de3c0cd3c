#include "core/scheduling/read_ahead.h"

#include <algorithm>
#include <utility>

namespace webhooks {

namespace {

constexpr std::int64_t kOverhead = 512;  // of a delivery in memory, beside its payload
constexpr std::int64_t kTurnBytes = std::int64_t{96} << 10;
constexpr std::int64_t kStepBytes = kTurnBytes;
constexpr std::size_t kMaxHeld = 8192;  // reached only when results cannot be recorded

}  // namespace

void ReadAhead::set_limit(std::int64_t bytes) {
  limit_ = bytes;
  untried_ = starved_.size();
}

// Enough for its slots and, while memory is plentiful, for the next few milliseconds.
std::size_t ReadAhead::depth(const Subscription& subscription) const {
  if (subscription.backlog.held() >= kMaxHeld) return 0;
  const Micros slots = subscription.concurrency();
  if (used_ > limit_ / 4 || subscription.health.breaker_open())
    return std::max<Micros>(slots - subscription.in_flight, 1);
  return std::min<Micros>(
      slots + slots * 40 * kMillisecond / std::max(subscription.latency, kMillisecond / 8), 1024);
}

bool ReadAhead::is_low(const Subscription& subscription, Lane lane) const {
  return subscription.backlog.ready(lane) * 2 < depth(subscription);
}

bool ReadAhead::claims(const Subscription& subscription, std::int64_t bytes) const {
  return claimant_.get() == &subscription && bytes >= claim_;
}

bool ReadAhead::fits(const Subscription& subscription, std::int64_t bytes) const {
  const std::int64_t held = subscription.tenant().bytes;
  const std::int64_t free = limit_ - used_;
  const std::int64_t reserve = limit_ / 4;
  const bool huge = claimant_ && claim_ > limit_ / 2;
  // This keeps a tenant's small deliveries moving beside its own large, stuck ones.
  if ((huge ? held : subscription.bytes) == 0 && bytes * 64 <= free - reserve / 2) return true;
  if (claims(subscription, bytes)) return used_ <= limit_ / 16 || has_share(held, bytes, free, reserve);
  // A tenant that hoards memory must not be able to claim the rest from those who hold less.
  if (claimant_ &&
      (huge || &claimant_->tenant() == &subscription.tenant() || held > claimant_->tenant().bytes)) {
    return has_share(held, bytes, free - claim_, reserve);
  }
  return used_ == 0 || has_share(held, bytes, free, reserve);
}

void ReadAhead::charge(Subscription& subscription, std::int64_t bytes) {
  subscription.bytes += bytes;
  subscription.tenant().bytes += bytes;
  subscription.tenant().loaded += bytes > 0 ? 1 : -1;
  used_ += bytes;
}

void ReadAhead::release(Subscription& subscription, Delivery& delivery) {
  charge(subscription, -std::exchange(delivery.bytes, 0));
  untried_ = starved_.size();
}

void ReadAhead::offer(Subscription& subscription, Delivery& delivery, bool open) {
  subscription.backlog.offer(delivery, [&](Delivery& row) {
    if (!open || !row.envelope || subscription.backlog.ready(Lane::kFirst) >= depth(subscription))
      return false;
    row.bytes += kOverhead;
    if (!fits(subscription, row.bytes)) return false;
    charge(subscription, row.bytes);
    return true;
  });
}

void ReadAhead::want(const SubscriptionPtr& subscription) {
  if (std::exchange(subscription->hungry, true)) return;
  if (subscription->tenant().hungry.empty()) hungry_.push_back(subscription->route->tenant);
  subscription->tenant().hungry.push_back(subscription);
}

void ReadAhead::forget_refusal(Subscription& subscription) {
  subscription.refused_bytes = 0;
  untried_ = starved_.size();
  if (claimant_.get() == &subscription) claimant_.reset();
}

void ReadAhead::retry_starved() {
  if (!claimant_ && !starved_.empty() && starved_.front()->refused_bytes > 0) {
    claimant_ = starved_.front();
    claim_ = claimant_->refused_bytes;
  }
  std::int64_t promised = 0;
  for (auto tries = std::min<std::size_t>(untried_, 512); tries > 0; --tries, --untried_) {
    const SubscriptionPtr subscription = starved_.front();
    if (subscription->refused_bytes > 0 && !fits(*subscription, subscription->refused_bytes + promised)) {
      starved_.splice(starved_.end(), starved_, starved_.begin());
      continue;
    }
    promised += subscription->refused_bytes;
    starved_.pop_front();
    subscription->hungry = false;
    want(subscription);
  }
}

std::int64_t ReadAhead::feed(QueueReader& reader, Subscription& subscription, Lane lane, Micros now) {
  std::int64_t taken = 0;
  const auto fitting = [&](std::int64_t size) {
    if (fits(subscription, size + kOverhead)) return true;
    subscription.refused_bytes = std::max(subscription.refused_bytes, size + kOverhead);
    return false;
  };
  subscription.backlog.read(reader, subscription.id, lane, now, [&](Delivery& row) {
    if (taken >= kTurnBytes || subscription.backlog.ready(lane) >= depth(subscription)) return false;
    if (!reader.load(row, std::cref(fitting))) return false;
    row.bytes += kOverhead;
    charge(subscription, row.bytes);
    taken += row.bytes;
    if (claims(subscription, row.bytes)) claimant_.reset();
    return true;
  });
  return taken;
}

void ReadAhead::read(QueueReader& reader, Micros now, const std::function<bool(Subscription&, Lane)>& is_open,
                     const std::function<void(const SubscriptionPtr&)>& done) {
  for (std::int64_t spent = 0; spent < kStepBytes && !hungry_.empty();) {
    const auto tenant = hungry_.front();
    const SubscriptionPtr subscription = tenant->hungry.front();
    const bool was_starved = std::exchange(subscription->refused_bytes, 0) > 0;
    spent += 4 * kOverhead;  // looking costs something too
    for (std::size_t i = 0; i < kLanes.size(); ++i) {
      // When memory is short only the first lane tried gets any, so that one changes.
      const Lane lane = kLanes[(subscription->turn + i) % kLanes.size()];
      if (subscription->backlog.next_due(lane) <= now && is_open(*subscription, lane))
        spent += feed(reader, *subscription, lane, now);
    }
    // Only now, so that a failed read leaves the subscription in line.
    hungry_.pop_front();
    tenant->hungry.pop_front();
    if (!tenant->hungry.empty()) hungry_.push_back(tenant);
    subscription->hungry = subscription->refused_bytes > 0;
    if (subscription->hungry) starved_.push_back(subscription);
    if (subscription == claimant_ && subscription->refused_bytes < claim_) claimant_.reset();
    if (was_starved || subscription->hungry) untried_ = starved_.size();  // the claim may pass to another
    done(subscription);
  }
}

}  // namespace webhooks
