#include "core/scheduling/read_ahead.h"

#include <algorithm>
#include <utility>

namespace webhooks {

namespace {

constexpr std::int64_t kOverhead = 512;                      // of a delivery in memory, beside its payload
constexpr std::int64_t kStepBytes = std::int64_t{96} << 10;  // read at a time, so that sending goes on
constexpr std::size_t kMostInMemory = 8192;                  // reached only when results cannot be recorded
constexpr std::size_t kLeastKept = 1024;

}  // namespace

void ReadAhead::set_limit(std::int64_t bytes) {
  limit_ = bytes;
  note_shares_changed();
  retries_left_ = memory_queue_.size();
}

// How many rows of a lane to keep ready: enough to fill its slots and, while memory is plentiful, to keep
// them full for 40 ms.
std::size_t ReadAhead::depth(const Subscription& subscription) const {
  if (subscription.backlog.in_memory() >= kMostInMemory) return 0;
  const Micros slots = subscription.concurrency();
  if (used_ > limit_ / 8 && subscription.standing >= Standing::kUntried) return 1;
  if (used_ > limit_ / 4 || subscription.health.breaker_open())
    return std::max<Micros>(slots - subscription.in_flight, 1);
  return std::min<Micros>(
      slots + slots * 40 * kMillisecond / std::max(subscription.latency, kMillisecond / 8), 1024);
}

// However large a payload is, it leaves a quarter of the limit to small ones. Otherwise every tenant would
// wait until it had been answered.
std::int64_t ReadAhead::counted(std::int64_t size) const {
  return std::min(size + kOverhead, limit_ - limit_ / 4);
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
  const bool small = bytes * 64 <= free - reserve / 2;
  // A subscription with nothing in memory may always read one small row. This keeps a tenant's small
  // deliveries moving beside its own large, stuck ones.
  if (small && (huge ? held : subscription.bytes) == 0) return true;
  // A huge row is read once at most a sixteenth of the limit is in use. Small rows that together stay under
  // half of that cannot keep it out, so they need not wait for it.
  if (small && huge && used_ - huge_bytes_ + bytes <= limit_ / 32) return true;
  if (claims(subscription, bytes)) return used_ <= limit_ / 16 || has_share(held, bytes, free, reserve);
  // Only the claimant's own tenant, and tenants that hold more than it does, must leave the claimed bytes
  // free. Otherwise a tenant that already holds much could keep the rest of the memory from everyone. A claim
  // for over half the memory could never be met that way, so it applies to all.
  if (claimant_ &&
      (huge || &claimant_->tenant() == &subscription.tenant() || held > claimant_->tenant().bytes)) {
    return has_share(held, bytes, free - claim_, reserve);
  }
  return used_ == 0 || has_share(held, bytes, free, reserve);
}

// Each share covers a standing and all worse ones. A share that is less than half used admits a row of any
// size, or a large row would never be sent. Beyond the share there is a margin for tenants that hold nothing,
// and a wider one for a small first row, so that a few large payloads do not stop everyone of their standing.
bool ReadAhead::fits_share(const Subscription& subscription, std::int64_t bytes,
                           std::int64_t promised) const {
  constexpr ByStanding<std::int64_t> kSixteenths{{0, 8, 5, 2}};
  std::int64_t margin = subscription.tenant().bytes == 0 ? limit_ / 8 : 0;
  if (subscription.bytes == 0) margin = std::max(margin, limit_ / 4 - bytes * 64);
  return std::ranges::all_of(kStandings, [&](Standing better) {
    const std::int64_t used = used_by_.sum_from(better) + promised;
    return better == Standing::kResponsive || better > subscription.standing ||
           used + std::min(bytes, used) < limit_ * kSixteenths.of(better) / 16 + margin;
  });
}

// A subscription may not overtake others that wait for their standing's share. The untried are the exception:
// the newest goes first, so that a healthy newcomer does not wait behind thousands that hang.
bool ReadAhead::may_use_share(const Subscription& subscription, std::int64_t bytes) const {
  const Standing standing = subscription.standing;
  if (standing == Standing::kResponsive) return true;
  return (standing == Standing::kUntried || subscription.share_granted ||
          share_queues_.of(standing).empty()) &&
         fits_share(subscription, bytes, 0);
}

void ReadAhead::wait_for_memory(const SubscriptionPtr& subscription) {
  if (may_use_share(*subscription, subscription->refused_bytes)) return memory_queue_.push_back(subscription);
  SubscriptionList& queue = share_queues_.of(subscription->standing);
  const bool newest_first = subscription->standing == Standing::kUntried;
  subscription->share_place = queue.insert(newest_first ? queue.begin() : queue.end(), subscription);
  if (subscription == claimant_) claimant_.reset();
}

void ReadAhead::leave_share_queue(Subscription& subscription) {
  if (!subscription.share_place) return;
  subscription.wants_rows = false;
  share_queues_.of(subscription.standing).erase(*std::exchange(subscription.share_place, std::nullopt));
}

void ReadAhead::note_shares_changed() {
  shares_changed_ = std::ranges::any_of(share_queues_, [](const auto& queue) { return !queue.empty(); });
}

void ReadAhead::set_standing(Subscription& subscription, Standing standing) {
  if (standing == subscription.standing) return;
  leave_share_queue(subscription);
  used_by_.of(std::exchange(subscription.standing, standing)) -= subscription.bytes;
  used_by_.of(standing) += subscription.bytes;
  note_shares_changed();
}

void ReadAhead::charge(Subscription& subscription, std::int64_t bytes) {
  used_by_.of(subscription.standing) += bytes;
  subscription.bytes += bytes;
  subscription.tenant().bytes += bytes;
  used_ += bytes;
  if (bytes > limit_ / 2 || bytes == -huge_bytes_) huge_bytes_ = std::max<std::int64_t>(bytes, 0);
}

void ReadAhead::release(Subscription& subscription, Delivery& delivery) {
  charge(subscription, -std::exchange(delivery.bytes, 0));
  note_shares_changed();
  retries_left_ = memory_queue_.size();
}

void ReadAhead::offer(Subscription& subscription, Delivery& delivery, bool open) {
  // Keeping a new delivery spares reading it back, so more are kept than would be read ahead.
  const std::size_t wanted = depth(subscription);
  const std::size_t most = wanted > 0 && used_ < limit_ / 8 ? std::max(wanted, kLeastKept) : wanted;
  subscription.backlog.offer(delivery, [&](Delivery& row) {
    if (!open || !row.envelope || subscription.backlog.ready(Lane::kFirst) >= most) return false;
    row.bytes = counted(row.bytes);
    if (!may_use_share(subscription, row.bytes) || !fits(subscription, row.bytes)) return false;
    charge(subscription, row.bytes);
    return true;
  });
}

void ReadAhead::want(const SubscriptionPtr& subscription) {
  if (std::exchange(subscription->wants_rows, true)) return;
  if (subscription->tenant().to_read.empty()) to_read_.push_back(subscription->tenant_host->tenant);
  subscription->tenant().to_read.push_back(subscription);
}

void ReadAhead::forget_refusal(Subscription& subscription) {
  subscription.refused_bytes = 0;
  leave_share_queue(subscription);
  note_shares_changed();
  retries_left_ = memory_queue_.size();
  if (claimant_.get() == &subscription) claimant_.reset();
}

void ReadAhead::retry_for_memory() {
  if (!claimant_ && !memory_queue_.empty() && memory_queue_.front()->refused_bytes > 0) {
    claimant_ = memory_queue_.front();
    claim_ = claimant_->refused_bytes;
  }
  std::int64_t promised = 0;
  shares_changed_ = false;
  // The worst standing goes first, since its share is the smallest and lies within all the others.
  for (std::size_t standing = share_queues_.size(); standing-- > 0;) {
    SubscriptionList& queue = share_queues_[standing];
    while (!queue.empty() && fits_share(*queue.front(), queue.front()->refused_bytes, promised)) {
      const SubscriptionPtr subscription = queue.front();
      promised += subscription->refused_bytes;
      leave_share_queue(*subscription);
      subscription->share_granted = true;
      want(subscription);
    }
  }
  promised = 0;
  for (auto tries = std::min<std::size_t>(retries_left_, 512); tries > 0; --tries, --retries_left_) {
    const SubscriptionPtr subscription = memory_queue_.front();
    if (subscription->refused_bytes > 0 && !fits(*subscription, subscription->refused_bytes + promised)) {
      memory_queue_.splice(memory_queue_.end(), memory_queue_, memory_queue_.begin());
      continue;
    }
    promised += subscription->refused_bytes;
    memory_queue_.pop_front();
    subscription->wants_rows = false;
    want(subscription);
  }
}

std::int64_t ReadAhead::read_lane(QueueReader& reader, Subscription& subscription, Lane lane, Micros now) {
  std::int64_t taken = 0;
  const auto fitting = [&](std::int64_t size) {
    const std::int64_t bytes = counted(size);
    if (may_use_share(subscription, bytes) && fits(subscription, bytes)) return true;
    subscription.refused_bytes = std::max(subscription.refused_bytes, bytes);
    return false;
  };
  subscription.backlog.read(reader, subscription.id, lane, now, [&](Delivery& row) {
    if (taken >= kStepBytes || subscription.backlog.ready(lane) >= depth(subscription)) return false;
    if (!reader.load(subscription, row, std::cref(fitting))) return false;
    row.bytes = counted(row.bytes);
    charge(subscription, row.bytes);
    taken += row.bytes;
    if (claims(subscription, row.bytes)) claimant_.reset();
    return true;
  });
  return taken;
}

void ReadAhead::read(QueueReader& reader, Micros now, const std::function<bool(Subscription&, Lane)>& is_open,
                     const std::function<void(const SubscriptionPtr&)>& done) {
  for (std::int64_t spent = 0; spent < kStepBytes && !to_read_.empty();) {
    const auto tenant = to_read_.front();
    const SubscriptionPtr subscription = tenant->to_read.front();
    const bool was_refused = std::exchange(subscription->refused_bytes, 0) > 0;
    spent += 4 * kOverhead;  // a read that finds nothing takes time too
    for (std::size_t i = 0; i < kLanes.size(); ++i) {
      // When memory is short, only the first lane tried gets any. So start with a different one each time.
      const Lane lane = kLanes[(subscription->lane_rotation + i) % kLanes.size()];
      if (subscription->backlog.next_due(lane) <= now && is_open(*subscription, lane))
        spent += read_lane(reader, *subscription, lane, now);
    }
    // With a template, a refused row costs time too, since its payload had to be read to learn the size of
    // the body.
    if (subscription->target.body_template) spent += subscription->refused_bytes;
    // A read can throw. The subscription leaves the list only here, so that it is then read again.
    to_read_.pop_front();
    tenant->to_read.pop_front();
    if (!tenant->to_read.empty()) to_read_.push_back(tenant);
    subscription->wants_rows = subscription->refused_bytes > 0;
    if (subscription->wants_rows) wait_for_memory(subscription);
    subscription->share_granted = false;
    if (was_refused || subscription->wants_rows) note_shares_changed();
    if (subscription == claimant_ && subscription->refused_bytes < claim_) claimant_.reset();
    if (was_refused || subscription->wants_rows)
      retries_left_ = memory_queue_.size();  // the claim may pass to another
    done(subscription);
  }
}

}  // namespace webhooks
