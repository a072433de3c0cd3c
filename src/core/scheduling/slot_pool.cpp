#include "core/scheduling/slot_pool.h"

#include <algorithm>

namespace webhooks {

namespace {

int express_slots(Standing standing, int limit) {
  const ByStanding<int> slots{{limit * 3 / 32, limit / 32, (limit + 8) / 16, 0}};
  return slots.of(standing);
}

// The number of regular slots for this standing and all worse ones together. The rounding leaves a slot for a
// responsive subscription under any limit above one. A 32nd of the limit is kept for steady subscriptions.
int regular_slots(Standing standing, int limit) {
  if (standing == Standing::kResponsive) {
    int slots = limit - limit / 32;
    for (const Standing other : kStandings) slots -= express_slots(other, limit);
    return slots;
  }
  constexpr ByStanding<int> kSixteenths{{0, 11, 6, 3}};
  return std::max((limit * kSixteenths.of(standing) + 8) / 16, 1);
}

}  // namespace

bool SlotPool::is_filled_by_steady(int limit) const {
  const int used =
      steady_ + regular_.sum_from(Standing::kResponsive) + express_.sum_from(Standing::kResponsive);
  return limit >= 32 && steady_ >= limit / 16 && used >= limit - limit / 8;
}

bool SlotPool::has_regular(Standing standing, int limit) const {
  return !is_filled_by_steady(limit) && std::ranges::all_of(kStandings, [&](Standing better) {
    return better > standing || regular_.sum_from(better) < regular_slots(better, limit);
  });
}

Micros SlotPool::express_at(Standing standing, int limit) const {
  return express_.of(standing) < express_slots(standing, limit) ? express_from_.of(standing) : kNever;
}

SlotKind SlotPool::slot_for(const Applicant& applicant, int limit, Micros now) const {
  if (has_regular(applicant.standing, limit)) return SlotKind::kRegular;
  if (!applicant.express || express_at(applicant.standing, limit) > now) return SlotKind::kNone;
  if (queues_) {
    const auto& rivals = queues_->of(applicant.standing).express;
    if (!rivals.empty() && rivals.rbegin()->first > *applicant.express) return SlotKind::kNone;
  }
  return SlotKind::kExpress;
}

void SlotPool::count(Standing standing, SlotKind kind, int change) {
  if (kind == SlotKind::kRegular) regular_.of(standing) += change;
  if (kind == SlotKind::kExpress) express_.of(standing) += change;
  if (kind == SlotKind::kSteady) steady_ += change;
}

void SlotPool::take(Standing standing, SlotKind kind, int limit, Micros timeout, Micros now) {
  count(standing, kind, 1);
  if (kind == SlotKind::kExpress) express_from_.of(standing) = now + timeout / express_slots(standing, limit);
}

void SlotPool::release(Standing standing, SlotKind kind, Micros held_for) {
  count(standing, kind, -1);
  // take() delayed the next express slot in case this one would be held until its timeout. It came back
  // quickly, so the delay ends.
  if (kind == SlotKind::kExpress && held_for < kResponsiveWithin) express_from_.of(standing) = 0;
}

SlotPool::Place SlotPool::enqueue(const SubscriptionPtr& subscription, const Applicant& applicant,
                                  double cost) {
  if (!queues_) queues_ = std::make_unique<ByStanding<Queue>>();
  Queue& queue = queues_->of(applicant.standing);
  if (applicant.express) queue.express.emplace(*applicant.express, subscription);
  return {applicant, queue.regular.emplace(queue.virtual_time + cost, subscription)};
}

void SlotPool::dequeue(const Place& place) {
  Queue& queue = queues_->of(place.applicant.standing);
  if (place.applicant.express) queue.express.erase(*place.applicant.express);
  queue.regular.erase(place.entry);
}

bool SlotPool::has_queue() const {
  return queues_ && std::ranges::any_of(*queues_, [](const Queue& queue) { return !queue.regular.empty(); });
}

SubscriptionPtr SlotPool::next(int limit, Micros now) {
  if (!queues_) return nullptr;
  // The shares overlap, so the standing that holds least goes first. Otherwise a better one with an endless
  // backlog would starve the worse ones.
  std::optional<Standing> chosen;
  for (const Standing standing : kStandings) {
    if (queues_->of(standing).regular.empty() || !has_regular(standing, limit)) continue;
    if (!chosen || regular_.of(standing) <= regular_.of(*chosen)) chosen = standing;
  }
  if (chosen) {
    Queue& queue = queues_->of(*chosen);
    queue.virtual_time = queue.regular.begin()->first;
    return queue.regular.begin()->second;
  }
  for (const Standing standing : kStandings) {
    const auto& express = queues_->of(standing).express;
    if (!express.empty() && express_at(standing, limit) <= now) return express.rbegin()->second;
  }
  return nullptr;
}

Micros SlotPool::next_express_at(int limit) const {
  Micros earliest = kNever;
  for (const Standing standing : kStandings) {
    if (queues_ && !queues_->of(standing).express.empty())
      earliest = std::min(earliest, express_at(standing, limit));
  }
  return earliest;
}

}  // namespace webhooks
