#include "core/read_ahead.h"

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
std::size_t ReadAhead::depth(const Flow& flow) const {
  if (flow.backlog.held() >= kMaxHeld) return 0;
  const Micros slots = flow.concurrency();
  if (used_ > limit_ / 4 || flow.health.breaker_open()) return std::max<Micros>(slots - flow.in_flight, 1);
  return std::min<Micros>(slots + slots * 40 * kMillisecond / std::max(flow.latency, kMillisecond / 8), 1024);
}

bool ReadAhead::is_low(const Flow& flow, Lane lane) const {
  return flow.backlog.ready(lane) * 2 < depth(flow);
}

bool ReadAhead::claims(const Flow& flow, std::int64_t bytes) const {
  return claimant_.get() == &flow && bytes >= claim_;
}

bool ReadAhead::fits(const Flow& flow, std::int64_t bytes) const {
  const std::int64_t held = flow.tenant().bytes;
  const std::int64_t free = limit_ - used_;
  const std::int64_t reserve = limit_ / 4;
  const bool huge = claimant_ && claim_ > limit_ / 2;
  // This keeps a tenant's small deliveries moving beside its own large, stuck ones.
  if ((huge ? held : flow.bytes) == 0 && bytes * 64 <= free - reserve / 2) return true;
  if (claims(flow, bytes)) return used_ <= limit_ / 16 || has_share(held, bytes, free, reserve);
  // A tenant that hoards memory must not be able to claim the rest from those who hold less.
  if (claimant_ && (huge || &claimant_->tenant() == &flow.tenant() || held > claimant_->tenant().bytes)) {
    return has_share(held, bytes, free - claim_, reserve);
  }
  return used_ == 0 || has_share(held, bytes, free, reserve);
}

void ReadAhead::charge(Flow& flow, std::int64_t bytes) {
  flow.bytes += bytes;
  flow.tenant().bytes += bytes;
  flow.tenant().loaded += bytes > 0 ? 1 : -1;
  used_ += bytes;
}

void ReadAhead::release(Flow& flow, Delivery& delivery) {
  charge(flow, -std::exchange(delivery.bytes, 0));
  untried_ = starved_.size();
}

void ReadAhead::offer(Flow& flow, Delivery& delivery, bool open) {
  flow.backlog.offer(delivery, [&](Delivery& row) {
    if (!open || !row.envelope || flow.backlog.ready(Lane::kFirst) >= depth(flow)) return false;
    row.bytes += kOverhead;
    if (!fits(flow, row.bytes)) return false;
    charge(flow, row.bytes);
    return true;
  });
}

void ReadAhead::want(const FlowPtr& flow) {
  if (std::exchange(flow->hungry, true)) return;
  if (flow->tenant().hungry.empty()) hungry_.push_back(flow->route->tenant);
  flow->tenant().hungry.push_back(flow);
}

void ReadAhead::forget_refusal(Flow& flow) {
  flow.refused_bytes = 0;
  untried_ = starved_.size();
  if (claimant_.get() == &flow) claimant_.reset();
}

void ReadAhead::retry_starved() {
  if (!claimant_ && !starved_.empty() && starved_.front()->refused_bytes > 0) {
    claimant_ = starved_.front();
    claim_ = claimant_->refused_bytes;
  }
  std::int64_t promised = 0;
  for (auto tries = std::min<std::size_t>(untried_, 512); tries > 0; --tries, --untried_) {
    const FlowPtr flow = starved_.front();
    if (flow->refused_bytes > 0 && !fits(*flow, flow->refused_bytes + promised)) {
      starved_.splice(starved_.end(), starved_, starved_.begin());
      continue;
    }
    promised += flow->refused_bytes;
    starved_.pop_front();
    flow->hungry = false;
    want(flow);
  }
}

std::int64_t ReadAhead::feed(QueueReader& reader, Flow& flow, Lane lane, Micros now) {
  std::int64_t taken = 0;
  const auto fitting = [&](std::int64_t size) {
    if (fits(flow, size + kOverhead)) return true;
    flow.refused_bytes = std::max(flow.refused_bytes, size + kOverhead);
    return false;
  };
  flow.backlog.read(reader, flow.id, lane, now, [&](Delivery& row) {
    if (taken >= kTurnBytes || flow.backlog.ready(lane) >= depth(flow)) return false;
    if (!reader.load(row, std::cref(fitting))) return false;
    row.bytes += kOverhead;
    charge(flow, row.bytes);
    taken += row.bytes;
    if (claims(flow, row.bytes)) claimant_.reset();
    return true;
  });
  return taken;
}

void ReadAhead::read(QueueReader& reader, Micros now, const std::function<bool(Flow&, Lane)>& is_open,
                     const std::function<void(const FlowPtr&)>& done) {
  for (std::int64_t spent = 0; spent < kStepBytes && !hungry_.empty();) {
    const auto tenant = hungry_.front();
    const FlowPtr flow = tenant->hungry.front();
    const bool was_starved = std::exchange(flow->refused_bytes, 0) > 0;
    spent += 4 * kOverhead;  // looking costs something too
    for (std::size_t i = 0; i < kLanes.size(); ++i) {
      // When memory is short only the first lane tried gets any, so that one changes.
      const Lane lane = kLanes[(flow->turn + i) % kLanes.size()];
      if (flow->backlog.next_due(lane) <= now && is_open(*flow, lane))
        spent += feed(reader, *flow, lane, now);
    }
    // Only now, so that a failed read leaves the flow in line.
    hungry_.pop_front();
    tenant->hungry.pop_front();
    if (!tenant->hungry.empty()) hungry_.push_back(tenant);
    flow->hungry = flow->refused_bytes > 0;
    if (flow->hungry) starved_.push_back(flow);
    if (flow == claimant_ && flow->refused_bytes < claim_) claimant_.reset();
    if (was_starved || flow->hungry) untried_ = starved_.size();  // the claim may pass to another
    done(flow);
  }
}

}  // namespace webhooks
