// How the scheduler keeps receivers that hang from taking all the slots: it gives each subscription a
// standing, and admits its requests to the slot pools of its tenant, its host and the database.

#include <algorithm>
#include <utility>

#include "core/scheduling/scheduler.h"

namespace webhooks {

namespace {

constexpr int kSteadyAnswers = 3;

// A steady subscription is answering right now, so it is not kept to the share of its standing.
bool is_steady(const Subscription& subscription, Micros now) {
  return subscription.quick_answers >= kSteadyAnswers && now - subscription.answered_at < kResponsiveWithin;
}

// A subscription whose requests have had no answer for a second counts as slow at once. Otherwise a receiver
// that has begun to hang could go on taking slots until its first timeout.
Standing current_standing(const Subscription& subscription, Micros now) {
  const Micros silence = now - std::max(subscription.answered_at, subscription.busy_since);
  const bool overdue = subscription.in_flight > 0 && silence >= kResponsiveWithin;
  return overdue ? std::max(subscription.standing, Standing::kSlow) : subscription.standing;
}

}  // namespace

void Scheduler::update_standing(Subscription& subscription, const Result& result, Micros now) {
  // A failure that comes at once, such as a refused connection, holds no slot for long.
  const bool quick = result.duration_us < kResponsiveWithin && result.failure != Failure::kTimeout;
  const bool answered = result.failure == Failure::kNone;
  const Standing otherwise = answered ? Standing::kSlow : Standing::kUnresponsive;
  read_ahead_.set_standing(subscription, quick ? Standing::kResponsive : otherwise);
  subscription.quick_answers =
      quick && answered ? std::min(subscription.quick_answers + 1, kSteadyAnswers) : 0;
  if (answered) subscription.answered_at = now;
}

std::array<Scheduler::PoolUse, 3> Scheduler::pools_of(const TenantHost& tenant_host) {
  return {{{&tenant_host.tenant->pool, &tenant_host.tenant->limits.max_concurrency},
           {&tenant_host.host->pool, &limits_.max_host_concurrency},
           {&pool_, &limits_.max_concurrency}}};
}

// Finds the subscription a slot in each pool, or else puts it in the queue of the first pool that has none.
// `called` says that it has just been taken from a pool's queue. If not, it may not overtake those that wait
// there.
std::optional<Admission> Scheduler::admit(const SubscriptionPtr& subscription, bool called, Micros now) {
  if (is_steady(*subscription, now) && !pool_.is_filled_by_steady(limits_.max_concurrency))
    return Admission{.kinds = {SlotKind::kNone, SlotKind::kNone, SlotKind::kSteady}};
  if (subscription->arrival == 0) subscription->arrival = ++arrivals_;
  const Standing standing = current_standing(*subscription, now);
  const SlotPool::Priority priority{subscription->quick_answers >= kSteadyAnswers, subscription->arrival};
  Admission admission{standing};
  const auto pools = pools_of(*subscription->tenant_host);
  // The subscription competes for its tenant's slots, and the tenant for those of the host and the database.
  const std::array held{subscription->in_flight, subscription->tenant_host->in_flight,
                        subscription->tenant().in_flight};
  for (std::size_t i = 0; i < pools.size(); ++i) {
    const PoolUse& use = pools[i];
    const SlotPool::Applicant applicant{standing, held[i] == 0 ? std::optional(priority) : std::nullopt};
    admission.kinds[i] = use.pool->slot_for(applicant, *use.limit, now);
    if (admission.kinds[i] != SlotKind::kNone && (called || !use.pool->has_queue())) continue;
    subscription->stop_waiting();
    // Multiplying by the number that wait gives a tenant the same share however many subscriptions it has.
    const int waiting = ++subscription->tenant().queued.of(standing);
    subscription->pool_place = use.pool->enqueue(subscription, applicant, waiting * subscription->cost());
    subscription->pool = use.pool;
    note_change(use);
    return std::nullopt;
  }
  return admission;
}

bool Scheduler::confirm(Dispatch& dispatch, Micros now) {
  const Subscription& subscription = *dispatch.subscription;
  const Health& health = subscription.health;
  const bool changed = subscription.gone || subscription.configured_at >= dispatch.at;
  const bool held =
      dispatch.delivery.lane != Lane::kTest && (health.held_until > now || !health.disabled_reason.empty());
  if (!changed && !held) return rates_.postpone(dispatch.bookings, dispatch.at, now);
  cancel_bookings(dispatch);
  return false;
}

void Scheduler::take_pool_slots(const Dispatch& dispatch) {
  const auto* kind = dispatch.admission.kinds.begin();
  for (const PoolUse& use : pools_of(*dispatch.tenant_host))
    use.pool->take(dispatch.admission.standing, *kind++, *use.limit, dispatch.subscription->timeout,
                   dispatch.at);
}

// True when steady requests fill the database's pool and one has just ended, so that another slot is about to
// come free. Moving every subscription through the pool's queue would then gain nothing, and would add about
// half to the scheduler's time for each request.
bool Scheduler::expects_free_slot() const {
  return free_slot_by_ != kNever && pool_.is_filled_by_steady(limits_.max_concurrency);
}

void Scheduler::release_pool_slots(const Dispatch& dispatch, Micros now) {
  if (dispatch.admission.kinds.back() == SlotKind::kSteady) free_slot_by_ = now + 10 * kMillisecond;
  const auto* kind = dispatch.admission.kinds.begin();
  for (const PoolUse& use : pools_of(*dispatch.tenant_host)) {
    use.pool->release(dispatch.admission.standing, *kind++, now - dispatch.at);
    note_change(use);
  }
}

// Makes next() look at the pool's queues, since the pool may now have a slot for someone there.
void Scheduler::note_change(const PoolUse& use) {
  if (use.pool->timer == kLongAgo || !use.pool->has_queue()) return;
  pool_timers_.erase({std::exchange(use.pool->timer, kLongAgo), use.pool});
  due_pools_.push_back(use);
}

void Scheduler::collect_due_pools(Micros now) {
  while (!pool_timers_.empty() && pool_timers_.begin()->first.first <= now) {
    due_pools_.push_back(pool_timers_.extract(pool_timers_.begin()).mapped());
    due_pools_.back().pool->timer = kLongAgo;
  }
}

// Takes a subscription out of the queue of a pool that has a slot for it. Null when there is none.
SubscriptionPtr Scheduler::call_from_pools(Micros now) {
  for (; !due_pools_.empty(); due_pools_.pop_front()) {
    const PoolUse& use = due_pools_.front();
    if (SubscriptionPtr subscription = use.pool->next(*use.limit, now)) {
      subscription->stop_waiting();
      return subscription;
    }
    use.pool->timer = use.pool->next_express_at(*use.limit);
    if (use.pool->timer != kNever) pool_timers_.emplace(std::pair(use.pool->timer, use.pool), use);
  }
  return nullptr;
}

}  // namespace webhooks
