#include "core/scheduling/scheduler.h"

#include <algorithm>
#include <utility>

namespace webhooks {

namespace {

// Of seven requests, first attempts get four, retries two and replays one. An empty lane is skipped.
constexpr std::array kLaneRotation{Lane::kFirst, Lane::kRetry, Lane::kFirst, Lane::kReplay,
                                   Lane::kFirst, Lane::kRetry, Lane::kFirst};

int reserve_of(int limit) { return limit >= 32 ? limit / 8 : 0; }

bool has_unreserved_slot(const Tenant& tenant) {
  return tenant.in_flight < tenant.limits.max_concurrency - reserve_of(tenant.limits.max_concurrency);
}

bool may_serve_over_share(const Tenant& tenant) {
  return !tenant.over_share.empty() && has_unreserved_slot(tenant);
}

void wait_in(const SubscriptionPtr& subscription, SubscriptionList& list, SubscriptionList::iterator before) {
  if (subscription->list != nullptr) {
    list.splice(before, *subscription->list, subscription->list_place);
  } else {
    subscription->stop_waiting();
    subscription->list_place = list.insert(before, subscription);
  }
  subscription->list = &list;
}

template <class Party>
void set_timer(std::set<std::pair<Micros, Party>>& timers, const Party& party, Micros at) {
  if (party->timer == at) return;
  timers.erase({party->timer, party});
  party->timer = at;
  if (at != kNever) timers.emplace(at, party);
}

// Reports a wait for a rate limit as a second longer than it is. Otherwise a backlog under a rate limit would
// cost a write for every request.
template <class Party>
void report_limited(std::vector<Party>& reports, const Party& party, Micros until) {
  if (until <= party->limited_until) return;
  party->limited_until = until + kSecond;
  reports.push_back(party);
}

// A subscription earns concurrency with answers, and loses it when the receiver hangs or pushes back.
void adjust_window(Subscription& subscription, const Result& result) {
  subscription.latency += (result.duration_us - subscription.latency) / 4;
  subscription.timed_out = result.failure == Failure::kTimeout;
  if (subscription.timed_out || result.status == 429 || result.retry_after_s > 0 ||
      subscription.health.breaker_open()) {
    subscription.window = std::max(subscription.health.breaker_open() ? 0 : subscription.window / 2,
                                   Subscription::kLeastWindow);
    subscription.was_overloaded = true;
  } else if (result.failure == Failure::kNone && subscription.window < subscription.limits.max_concurrency) {
    // Answers to a trickle of requests do not show that the receiver can take more of them at once.
    if (subscription.backlog.in_memory() * 2 >= static_cast<std::size_t>(subscription.window))
      subscription.window += subscription.was_overloaded ? 0.25 : 1;
  }
}

}  // namespace

// A waiting subscription and its tenant or host own each other, so these cycles must be broken.
Scheduler::~Scheduler() {
  for (auto& [key, tenant_host] : tenant_hosts_) tenant_host->parked.clear();
  for (auto& [name, host] : hosts_) host->pool.clear();
  for (auto& [name, tenant] : tenants_) {
    for (SubscriptionList* list : {&tenant->ready, &tenant->over_share, &tenant->to_read}) list->clear();
    tenant->pool.clear();
  }
}

void Scheduler::configure(const Limits& limits) {
  limits_ = limits;
  read_ahead_.set_limit(limits.max_bytes);
  pace_.set_rate(limits.max_rate);
  note_change({&pool_, &limits_.max_concurrency});
  for (const auto& [name, host] : hosts_) {
    mark_freed(host);
    note_change({&host->pool, &limits_.max_host_concurrency});
  }
}

Scheduler::TenantPtr& Scheduler::tenant_named(const std::string& name) {
  TenantPtr& tenant = tenants_[name];
  if (!tenant) {
    tenant = std::make_shared<Tenant>();
    tenant->name = name;
  }
  return tenant;
}

const std::shared_ptr<Host>& Scheduler::host_named(const std::string& name) {
  auto& host = hosts_[name];
  if (!host) {
    host = std::make_shared<Host>();
    host->number = hosts_.size();
  }
  return host;
}

std::shared_ptr<TenantHost> Scheduler::tenant_host_of(const TenantPtr& tenant,
                                                      const std::shared_ptr<Host>& host) {
  auto& tenant_host = tenant_hosts_[{tenant.get(), host.get()}];
  if (!tenant_host) {
    tenant_host = std::make_shared<TenantHost>();
    tenant_host->tenant = tenant;
    tenant_host->host = host;
  }
  return tenant_host;
}

void Scheduler::configure(const std::string& name, const TenantLimits& limits, Micros now) {
  const TenantPtr& tenant = tenant_named(name);
  if (tenant->limits.rate != limits.rate && std::exchange(tenant->limited_until, kLongAgo) > now) {
    changed_.tenants.push_back(tenant);
  }
  tenant->limits = limits;
  note_change({&tenant->pool, &tenant->limits.max_concurrency});
  review(tenant, now);
}

void Scheduler::configure(const SubscriptionPtr& subscription, const std::string& tenant_name,
                          const std::string& host_name, const SubscriptionLimits& limits, Micros now) {
  subscription->stop_waiting();
  if (!subscription->tenant_host && subscription->has_answered) {
    subscription->standing =
        subscription->answered_in < kResponsiveWithin ? Standing::kResponsive : Standing::kSlow;
  } else if (!subscription->tenant_host && subscription->health.failing_since != kNever) {
    subscription->standing = Standing::kUnresponsive;
  } else if (subscription->tenant_host && subscription->host != host_name) {
    read_ahead_.set_standing(*subscription, Standing::kUntried);
    subscription->quick_answers = 0;
  }
  if (!subscription->tenant_host || subscription->host != host_name) {
    subscription->host = host_name;
    subscription->tenant_host = tenant_host_of(tenant_named(tenant_name), nullptr);
    subscription->window = Subscription::kFirstWindow;
  }
  const bool same_rate =
      subscription->limits.rate == limits.rate && subscription->limits.rate_per_type == limits.rate_per_type;
  if (!same_rate && std::exchange(subscription->limited_until, kLongAgo) > now)
    changed_.subscriptions.push_back(subscription);
  subscription->limits = limits;
  reread(subscription, now);
}

void Scheduler::reread(const SubscriptionPtr& subscription, Micros now) {
  for (const Lane lane : kLanes) unload(*subscription, lane);
  subscription->backlog.rescan(subscription->limits.ordered);
  subscription->configured_at = now;
  read_ahead_.forget_refusal(*subscription);
  review(subscription, now);
}

void Scheduler::remove(const SubscriptionPtr& subscription, Micros now) {
  subscription->gone = true;
  read_ahead_.forget_refusal(*subscription);
  review(subscription, now);
}

void Scheduler::forget_idle(Micros now) {
  const auto unused = [](const auto& entry) { return entry.second.use_count() == 1; };
  std::erase_if(tenant_hosts_, [&](const auto& entry) { return unused(entry) && !entry.second->waiting; });
  const auto idle = [&](const auto& entry) { return unused(entry) && entry.second->pool.timer == kNever; };
  std::erase_if(hosts_, idle);
  std::erase_if(tenants_, idle);
  rates_.forget_idle(now);
}

Micros Scheduler::opens_at(const Subscription& subscription, Lane lane, Micros now) {
  const Health& health = subscription.health;
  if (subscription.gone) return kNever;
  if (lane == Lane::kTest) return health.opens_for_tests_at();
  if (!subscription.limits.active || !health.disabled_reason.empty()) return kNever;
  return std::max(health.opens_at(), rates_.opens_at(subscription, now));
}

std::optional<Lane> Scheduler::next_lane(const Subscription& subscription, Micros now) {
  const Backlog& backlog = subscription.backlog;
  if (subscription.in_flight >= subscription.limits.max_concurrency) return std::nullopt;
  if (backlog.ready(Lane::kTest) > 0 && opens_at(subscription, Lane::kTest, now) <= now) return Lane::kTest;
  if (subscription.in_flight >= subscription.concurrency() || opens_at(subscription, Lane::kFirst, now) > now)
    return std::nullopt;
  return ready_lane(subscription);
}

std::optional<Lane> Scheduler::ready_lane(const Subscription& subscription) {
  for (std::size_t i = 0; i < kLaneRotation.size(); ++i) {
    const Lane lane = kLaneRotation[(subscription.lane_rotation + i) % kLaneRotation.size()];
    if (subscription.backlog.ready(lane) > 0) return lane;
  }
  return std::nullopt;
}

void Scheduler::unload(Subscription& subscription, Lane lane) {
  while (subscription.backlog.ready(lane) > 0) {
    Delivery delivery = subscription.backlog.take(lane);
    read_ahead_.release(subscription, delivery);
    subscription.backlog.put_back(delivery);
  }
}

// Puts the subscription wherever it now belongs: in its tenant's list to send, in the list to have rows read,
// or on a timer.
void Scheduler::review(const SubscriptionPtr& subscription, Micros now) {
  Micros wakeup = kNever;
  const Micros usual_opens = opens_at(*subscription, Lane::kFirst, now);
  for (const Lane lane : kLanes) {
    const Micros opens = lane == Lane::kTest ? opens_at(*subscription, lane, now) : usual_opens;
    if (opens > now + 2 * kSecond) unload(*subscription, lane);
    const Micros due = subscription->backlog.next_due(lane);
    if (opens <= now && due <= now) {
      if (read_ahead_.is_low(*subscription, lane)) read_ahead_.want(subscription);
    } else if (opens <= now) {
      wakeup = std::min(wakeup, due);
    } else if (due != kNever || subscription->backlog.ready(lane) > 0) {
      wakeup = std::min(wakeup, opens);
      if (opens != kNever && opens > subscription->health.opens_at())
        report_limited(changed_.subscriptions, subscription, opens);
    }
  }
  set_timer(subscription_timers_, subscription, wakeup);
  update_demand(*subscription, usual_opens);

  if (!next_lane(*subscription, now)) {
    subscription->stop_waiting();
    subscription->arrival = 0;
  } else if (subscription->list == nullptr && subscription->pool == nullptr) {
    if (!subscription->tenant_host->host)
      subscription->tenant_host =
          tenant_host_of(subscription->tenant_host->tenant, host_named(subscription->host));
    wait_in(subscription, subscription->tenant().ready, subscription->tenant().ready.end());
  }
  review(subscription->tenant_host->tenant, now);
}

void Scheduler::review(const TenantPtr& tenant, Micros now) {
  bool runnable = tenant->in_flight < tenant->limits.max_concurrency &&
                  (!tenant->ready.empty() || may_serve_over_share(*tenant));
  const Micros opens = runnable ? rates_.opens_at(*tenant, now) : now;
  set_timer(tenant_timers_, tenant, opens > now ? opens : kNever);
  if (opens > now) {
    runnable = false;
    report_limited(changed_.tenants, tenant, opens);
  }
  report_demand(*tenant, now);
  if (runnable == (tenant->runnable_number != 0)) return;
  if (runnable) {
    // A tenant that was idle has fallen behind in virtual time. Without this it would get every slot until it
    // had caught up.
    tenant->virtual_time = std::max(tenant->virtual_time, virtual_time_);
    tenant->runnable_number = ++times_runnable_;
    runnable_.emplace(rank_of(*tenant), tenant);
  } else {
    runnable_.erase(rank_of(*tenant));
    tenant->runnable_number = 0;
  }
}

void Scheduler::offer(const SubscriptionPtr& subscription, Delivery& delivery, Micros now) {
  read_ahead_.offer(*subscription, delivery, opens_at(*subscription, Lane::kFirst, now) <= now);
  review(subscription, now);
}

void Scheduler::read(QueueReader& reader, Micros now) {
  read_ahead_.read(
      reader, now,
      [&](Subscription& subscription, Lane lane) { return opens_at(subscription, lane, now) <= now; },
      [&](const SubscriptionPtr& subscription) { review(subscription, now); });
}

void Scheduler::advance(Micros now) {
  while (!subscription_timers_.empty() && subscription_timers_.begin()->first <= now) {
    review(SubscriptionPtr(subscription_timers_.begin()->second), now);
  }
  while (!tenant_timers_.empty() && tenant_timers_.begin()->first <= now) {
    review(TenantPtr(tenant_timers_.begin()->second), now);
  }
  collect_due_pools(now);
  if (free_slot_by_ <= now) free_slot_by_ = kNever;
  if (paced_until_ <= now) waits_for_pace_ = false;
  if (read_ahead_.has_memory_retries() && memory_retry_at_ <= now) {
    read_ahead_.retry_for_memory();
    memory_retry_at_ = now + 10 * kMillisecond;
  }
}

Micros Scheduler::next_wakeup() const {
  return std::min({subscription_timers_.empty() ? kNever : subscription_timers_.begin()->first,
                   tenant_timers_.empty() ? kNever : tenant_timers_.begin()->first,
                   pool_timers_.empty() ? kNever : pool_timers_.begin()->first.first,
                   expects_free_slot() ? free_slot_by_ : kNever,
                   // Waking for several requests at once costs less than waking for each.
                   waits_for_pace_ ? paced_until_ + Pace::kSlack / 2 : kNever,
                   read_ahead_.has_memory_retries() ? memory_retry_at_ : kNever});
}

bool Scheduler::has_host_share(const TenantHost& tenant_host) const {
  const int limit = limits_.max_host_concurrency;
  return has_share(tenant_host.in_flight, 1, limit - tenant_host.host->in_flight, (limit + 2) / 4);
}

void Scheduler::park(const SubscriptionPtr& subscription) {
  TenantHost& tenant_host = *subscription->tenant_host;
  wait_in(subscription, tenant_host.parked, tenant_host.parked.end());
  if (!std::exchange(tenant_host.waiting, true))
    tenant_host.host->waiting.emplace(tenant_host.tenant->virtual_time, &tenant_host);
}

void Scheduler::mark_freed(const std::shared_ptr<Host>& host) {
  if (!host->waiting.empty() && !std::exchange(host->freed, true)) freed_hosts_.push_back(host);
}

// For each host that has room again, lets one parked subscription try again. It takes that from the tenant
// with the lowest virtual time.
bool Scheduler::unpark(Micros now) {
  bool any = false;
  std::erase_if(freed_hosts_, [&](const std::shared_ptr<Host>& host) {
    const auto first = host->in_flight >= limits_.max_host_concurrency
                           ? host->waiting.end()
                           : std::ranges::find_if(host->waiting, [&](const auto& entry) {
                               return has_host_share(*entry.second);
                             });
    host->freed = first != host->waiting.end();
    if (!host->freed) return true;
    any = true;
    TenantHost& tenant_host = *first->second;
    host->waiting.erase(first);
    if (!tenant_host.parked.empty()) {
      wait_in(SubscriptionPtr(tenant_host.parked.front()), tenant_host.tenant->ready,
              tenant_host.tenant->ready.begin());
      review(tenant_host.tenant, now);
    }
    tenant_host.waiting = !tenant_host.parked.empty();
    if (tenant_host.waiting) host->waiting.emplace(tenant_host.tenant->virtual_time + 1, &tenant_host);
    return false;
  });
  return any;
}

bool Scheduler::has_database_share(const Tenant& tenant) const {
  const int limit = limits_.max_concurrency;
  return has_share(tenant.in_flight, 1, limit - in_flight_, reserve_of(limit));
}

std::optional<Dispatch> Scheduler::next(Micros now) {
  waits_for_pace_ =
      pace_.opens_at() > now && !(runnable_.empty() && due_pools_.empty() && freed_hosts_.empty());
  if (waits_for_pace_) paced_until_ = pace_.opens_at();
  while (in_flight_ < limits_.max_concurrency && pace_.opens_at() <= now) {
    if (const SubscriptionPtr called = call_from_pools(now)) {
      Tenant& tenant = called->tenant();
      if (tenant.in_flight >= tenant.limits.max_concurrency || rates_.opens_at(tenant, now) > now ||
          !has_database_share(tenant)) {
        wait_in(called, tenant.ready, tenant.ready.begin());
        review(called->tenant_host->tenant, now);
      } else if (auto dispatch = serve(called, true, now)) {
        return dispatch;
      }
      continue;
    }
    if (expects_free_slot()) break;
    const bool unparked = unpark(now);
    // This search skips only tenants that have requests in flight, so it is never longer than the number of
    // slots.
    const auto first =
        std::ranges::find_if(runnable_, [&](const auto& entry) { return has_database_share(*entry.second); });
    if (first != runnable_.end()) {
      const Tenant& tenant = *first->second;
      const SubscriptionPtr subscription =
          (may_serve_over_share(tenant) ? tenant.over_share : tenant.ready).front();
      if (auto dispatch = serve(subscription, false, now)) return dispatch;
    } else if (!unparked) {
      break;
    }
  }
  return std::nullopt;
}

// Starts a request of the subscription, or moves the subscription to where it has to wait.
std::optional<Dispatch> Scheduler::serve(const SubscriptionPtr& subscription, bool called, Micros now) {
  Tenant& tenant = subscription->tenant();
  const int free = tenant.limits.max_concurrency - tenant.in_flight;
  const auto lane = next_lane(*subscription, now);
  if (!lane) {
    subscription->stop_waiting();
  } else if (!has_unreserved_slot(tenant) && !has_share(subscription->in_flight, 1, free, free)) {
    wait_in(subscription, tenant.over_share, tenant.over_share.end());
  } else if (!has_host_share(*subscription->tenant_host)) {
    park(subscription);
  } else if (const auto admission = admit(subscription, called, now)) {
    Dispatch dispatch = start(subscription, *lane, nullptr, now);
    dispatch.admission = *admission;
    take_pool_slots(dispatch);
    return dispatch;
  }
  review(subscription, now);
  return std::nullopt;
}

Dispatch Scheduler::start(const SubscriptionPtr& subscription, Lane lane, const Dispatch* last, Micros now) {
  Dispatch dispatch;
  dispatch.subscription = subscription;
  dispatch.delivery = subscription->backlog.take(lane);
  dispatch.at = now;
  dispatch.probe = subscription->health.breaker_open() && lane != Lane::kTest;
  dispatch.tenant_host = subscription->tenant_host;
  if (dispatch.delivery.envelope) {
    dispatch.put_off_until = rates_.put_off(*subscription, dispatch.delivery, now);
    if (dispatch.put_off_until <= now) dispatch.bookings = rates_.take(*subscription, dispatch.delivery, now);
  }

  Tenant& tenant = subscription->tenant();
  subscription->arrival = 0;
  if (subscription->in_flight == 0) subscription->busy_since = now;
  dispatch.train = last != nullptr ? last->train : form_train(dispatch);
  if (last == nullptr) count_slot(*subscription->tenant_host, 1);
  if (last != nullptr && last->subscription == subscription) {
    dispatch.subscription_slot = last->subscription_slot;
  } else {
    if (dispatch.train) dispatch.subscription_slot = std::make_shared<bool>();
    ++subscription->in_flight;
  }
  auto entry = runnable_.extract(rank_of(tenant));
  virtual_time_ = std::max(virtual_time_, tenant.virtual_time);
  // When max_rate is the limit, a slow request takes no more from others than a quick one.
  tenant.virtual_time += is_at_max_rate(now)
                             ? static_cast<double>(Subscription::kLeastCost) / tenant.limits.weight
                             : subscription->cost();
  pace_.count(1, now);
  if (entry) entry.key() = rank_of(tenant);
  runnable_.insert(std::move(entry));

  ++subscription->lane_rotation;
  wait_in(subscription, tenant.ready, tenant.ready.end());
  review(subscription, now);
  return dispatch;
}

void Scheduler::count_slot(TenantHost& tenant_host, int change) {
  for (int* count :
       {&in_flight_, &tenant_host.tenant->in_flight, &tenant_host.in_flight, &tenant_host.host->in_flight})
    *count += change;
}

void Scheduler::take_result(Dispatch& dispatch, const Result& result, Micros now) {
  adjust_window(*dispatch.subscription, result);
  update_standing(*dispatch.subscription, result, now);
  note_speed(*dispatch.tenant_host, result, now);
  rates_.take_result(dispatch.bookings, dispatch.at, now);
  free_slots(dispatch, now);
}

void Scheduler::free_slots(Dispatch& dispatch, Micros now) {
  Subscription& subscription = *dispatch.subscription;
  TenantHost& tenant_host = *dispatch.tenant_host;
  release_pool_slots(dispatch, now);
  if (std::exchange(dispatch.subscription_slot, nullptr).use_count() <= 1) --subscription.in_flight;
  if (std::exchange(dispatch.train, nullptr).use_count() <= 1) count_slot(tenant_host, -1);
  read_ahead_.release(subscription, dispatch.delivery);
  memory_retry_at_ = now;
  mark_freed(tenant_host.host);
  // The subscription holds fewer slots now, and its standing may have changed, so the reason for its wait may
  // be gone.
  const bool regraded =
      subscription.pool != nullptr &&
      (subscription.in_flight == 0 || subscription.pool_place.applicant.standing != subscription.standing);
  if (regraded || subscription.list == &tenant_host.tenant->over_share) subscription.stop_waiting();
  review(dispatch.subscription, now);
}

void Scheduler::recorded(const Dispatch& dispatch, const std::optional<Decision>& decision, Micros now) {
  const Delivery& delivery = dispatch.delivery;
  Backlog& backlog = dispatch.subscription->backlog;
  if (!decision) {
    backlog.finished(delivery);
    // If a user replayed the delivery, reading skipped its new row while the old one was in memory. So read
    // that lane again.
    backlog.moved(delivery, Lane::kReplay, kLongAgo);
  } else if (is_final(decision->outcome)) {
    backlog.finished(delivery);
  } else {
    backlog.moved(delivery, apply_decision(delivery, *decision).lane, decision->due);
  }
  review(dispatch.subscription, now);
}

void Scheduler::put_back(Dispatch& dispatch, Micros now) {
  Backlog& backlog = dispatch.subscription->backlog;
  backlog.put_back(dispatch.delivery);
  // If a user replayed the delivery meanwhile, reading skipped its new row. So read that lane again.
  if (dispatch.subscription->configured_at >= dispatch.at)
    backlog.moved(dispatch.delivery, Lane::kReplay, kLongAgo);
  free_slots(dispatch, now);
}

}  // namespace webhooks
