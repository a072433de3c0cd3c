#include "core/scheduling/scheduler.h"

#include <algorithm>
#include <utility>

namespace webhooks {

namespace {

// Of seven turns first attempts get four, retries two and replays one. A lane with nothing passes.
constexpr std::array kLaneTurns{Lane::kFirst, Lane::kRetry, Lane::kFirst, Lane::kReplay,
                                Lane::kFirst, Lane::kRetry, Lane::kFirst};

// Below this, differences in latency are noise, and requests cost the same.
constexpr Micros kLeastCost = 10 * kMillisecond;

int reserve_of(int limit) { return limit >= 32 ? limit / 8 : 0; }

bool has_unreserved_slot(const Tenant& tenant) {
  return tenant.in_flight < tenant.limits.max_concurrency - reserve_of(tenant.limits.max_concurrency);
}

// The crowd keeps a few slots, or a tenant whose other subscriptions never leave it room would starve it.
bool may_serve_crowd(const Tenant& tenant) {
  return !tenant.crowded.empty() && (has_unreserved_slot(tenant) ||
                                     tenant.crowd_in_flight < reserve_of(tenant.limits.max_concurrency) / 4);
}

void leave_line(Subscription& subscription) {
  if (subscription.line != nullptr) std::exchange(subscription.line, nullptr)->erase(subscription.place);
}

void join(const SubscriptionPtr& subscription, Line& line, Line::iterator before) {
  if (subscription->line != nullptr) {
    line.splice(before, *subscription->line, subscription->place);
  } else {
    subscription->place = line.insert(before, subscription);
  }
  subscription->line = &line;
}

template <class Party>
void set_timer(std::set<std::pair<Micros, Party>>& timers, const Party& party, Micros at) {
  if (party->timer == at) return;
  timers.erase({party->timer, party});
  party->timer = at;
  if (at != kNever) timers.emplace(at, party);
}

// With some slack, so that a steady backlog is reported about once a second.
template <class Party>
void report_limited(std::vector<Party>& reports, const Party& party, Micros until) {
  if (until <= party->limited_until) return;
  party->limited_until = until + kSecond;
  reports.push_back(party);
}

// A subscription earns concurrency with answers, and loses it when the receiver hangs or pushes back.
void adjust_window(Subscription& subscription, const Result& result) {
  subscription.latency += (result.duration_us - subscription.latency) / 4;
  subscription.stalled = result.failure == Failure::kTimeout;
  if (subscription.stalled || result.status == 429 || result.retry_after_s > 0 ||
      subscription.health.breaker_open()) {
    subscription.window = std::max(subscription.health.breaker_open() ? 0 : subscription.window / 2,
                                   Subscription::kLeastWindow);
    subscription.wary = true;
  } else if (result.failure == Failure::kNone && subscription.window < subscription.limits.max_concurrency) {
    // Only a window that is in use has proved anything.
    if (subscription.backlog.held() * 2 >= static_cast<std::size_t>(subscription.window))
      subscription.window += subscription.wary ? 0.25 : 1;
  }
}

}  // namespace

// The lines and their subscriptions own each other.
Scheduler::~Scheduler() {
  for (auto& [key, route] : routes_) route->parked.clear();
  for (auto& [name, tenant] : tenants_) {
    for (Line* line : {&tenant->ready, &tenant->crowded, &tenant->hungry}) line->clear();
  }
}

void Scheduler::configure(const Limits& limits) {
  limits_ = limits;
  read_ahead_.set_limit(limits.max_bytes);
  for (const auto& [name, host] : hosts_) mark_freed(host);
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

std::shared_ptr<Route> Scheduler::route_of(const TenantPtr& tenant, const std::shared_ptr<Host>& host) {
  auto& route = routes_[{tenant.get(), host.get()}];
  if (!route) {
    route = std::make_shared<Route>();
    route->tenant = tenant;
    route->host = host;
  }
  return route;
}

void Scheduler::configure(const std::string& name, const TenantLimits& limits, Micros now) {
  const TenantPtr& tenant = tenant_named(name);
  if (tenant->limits.rate != limits.rate && std::exchange(tenant->limited_until, kLongAgo) > now) {
    limited_tenants.push_back(tenant);
  }
  tenant->limits = limits;
  review(tenant, now);
}

void Scheduler::configure(const SubscriptionPtr& subscription, const std::string& tenant_name,
                          const std::string& host_name, const SubscriptionLimits& limits, Micros now) {
  leave_line(*subscription);
  if (!subscription->route || subscription->host != host_name) {
    subscription->host = host_name;
    subscription->route = route_of(tenant_named(tenant_name), nullptr);
    subscription->window = Subscription::kFirstWindow;
  }
  const bool same_rate =
      subscription->limits.rate == limits.rate && subscription->limits.rate_per_type == limits.rate_per_type;
  if (!same_rate && std::exchange(subscription->limited_until, kLongAgo) > now)
    limited_subscriptions.push_back(subscription);
  subscription->limits = limits;
  for (const Lane lane : kLanes) unload(*subscription, lane);
  subscription->backlog.rescan(limits.ordered);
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
  std::erase_if(routes_, [&](const auto& entry) { return unused(entry) && !entry.second->waiting; });
  std::erase_if(hosts_, unused);
  std::erase_if(tenants_, unused);
  rates_.forget_idle(now);
}

Micros Scheduler::opens_at(const Subscription& subscription, Lane lane, Micros now) {
  const Health& health = subscription.health;
  if (subscription.gone) return kNever;
  if (lane == Lane::kTest) return health.fault_until;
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
  for (std::size_t i = 0; i < kLaneTurns.size(); ++i) {
    const Lane lane = kLaneTurns[(subscription.turn + i) % kLaneTurns.size()];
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

// Puts the subscription wherever it now belongs: in line to send, in line for rows, or asleep.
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
        report_limited(limited_subscriptions, subscription, opens);
    }
  }
  set_timer(subscription_timers_, subscription, wakeup);

  if (!next_lane(*subscription, now)) {
    leave_line(*subscription);
  } else if (subscription->line == nullptr) {
    if (!subscription->route->host)
      subscription->route = route_of(subscription->route->tenant, host_named(subscription->host));
    join(subscription, subscription->tenant().ready, subscription->tenant().ready.end());
  }
  review(subscription->route->tenant, now);
}

void Scheduler::review(const TenantPtr& tenant, Micros now) {
  bool contending = tenant->in_flight < tenant->limits.max_concurrency &&
                    (!tenant->ready.empty() || may_serve_crowd(*tenant));
  const Micros opens = contending ? rates_.opens_at(*tenant, now) : now;
  set_timer(tenant_timers_, tenant, opens > now ? opens : kNever);
  if (opens > now) {
    contending = false;
    report_limited(limited_tenants, tenant, opens);
  }
  if (contending == std::exchange(tenant->contending, contending)) return;
  if (contending) {
    tenant->virtual_time = std::max(tenant->virtual_time, virtual_time_);  // idling earns no credit
    contenders_.emplace(tenant->virtual_time, tenant);
  } else {
    contenders_.erase({tenant->virtual_time, tenant});
  }
}

void Scheduler::offer(const SubscriptionPtr& subscription, Delivery& delivery, Micros now) {
  subscription->tenant().offered_at = now;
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
  if (read_ahead_.has_starved() && starved_retry_at_ <= now) {
    read_ahead_.retry_starved();
    starved_retry_at_ = now + 10 * kMillisecond;
  }
}

Micros Scheduler::next_wakeup() const {
  return std::min({subscription_timers_.empty() ? kNever : subscription_timers_.begin()->first,
                   tenant_timers_.empty() ? kNever : tenant_timers_.begin()->first,
                   read_ahead_.has_starved() ? starved_retry_at_ : kNever});
}

bool Scheduler::has_host_share(const Route& route) const {
  const int limit = limits_.max_host_concurrency;
  return has_share(route.in_flight, 1, limit - route.host->in_flight, (limit + 2) / 4);
}

void Scheduler::park(const SubscriptionPtr& subscription) {
  Route& route = *subscription->route;
  join(subscription, route.parked, route.parked.end());
  if (!std::exchange(route.waiting, true)) route.host->waiting.emplace(route.tenant->virtual_time, &route);
}

void Scheduler::mark_freed(const std::shared_ptr<Host>& host) {
  if (!host->waiting.empty() && !std::exchange(host->freed, true)) freed_hosts_.push_back(host);
}

// Gives each host that has room to one waiting subscription, of the tenant that has had least.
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
    Route& route = *first->second;
    host->waiting.erase(first);
    if (!route.parked.empty()) {
      join(SubscriptionPtr(route.parked.front()), route.tenant->ready, route.tenant->ready.begin());
      review(route.tenant, now);
    }
    route.waiting = !route.parked.empty();
    if (route.waiting) host->waiting.emplace(route.tenant->virtual_time + 1, &route);
    return false;
  });
  return any;
}

std::optional<Dispatch> Scheduler::next(Micros now) {
  const int free = limits_.max_concurrency - in_flight_;
  while (free > 0) {
    const bool unparked = unpark(now);
    const auto first = std::ranges::find_if(contenders_, [&](const auto& entry) {
      return has_share(entry.second->in_flight, 1, free, reserve_of(limits_.max_concurrency));
    });
    if (first != contenders_.end()) {
      if (auto dispatch = serve(TenantPtr(first->second), now)) return dispatch;
    } else if (!unparked) {
      break;
    }
  }
  return std::nullopt;
}

// Starts the tenant's first subscription, or moves it to where it has to wait.
std::optional<Dispatch> Scheduler::serve(const TenantPtr& tenant, Micros now) {
  const bool crowd = may_serve_crowd(*tenant);
  const bool roomy = crowd || has_unreserved_slot(*tenant);
  const SubscriptionPtr subscription = (crowd ? tenant->crowded : tenant->ready).front();
  const int free = tenant->limits.max_concurrency - tenant->in_flight;
  const auto lane = next_lane(*subscription, now);
  if (!lane) {
    leave_line(*subscription);
  } else if (!roomy && (subscription->stalled || !has_share(subscription->in_flight, 1, free, free))) {
    join(subscription, tenant->crowded, tenant->crowded.end());
  } else if (!has_host_share(*subscription->route)) {
    park(subscription);
  } else {
    return start(subscription, *lane, nullptr, now);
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
  dispatch.route = subscription->route;
  if (dispatch.delivery.envelope) {
    dispatch.put_off_until = rates_.put_off(*subscription, dispatch.delivery, now);
    if (dispatch.put_off_until <= now) dispatch.bookings = rates_.take(*subscription, dispatch.delivery, now);
  }

  Tenant& tenant = subscription->tenant();
  dispatch.from_crowd = subscription->line == &tenant.crowded;
  if (dispatch.from_crowd) ++tenant.crowd_in_flight;
  ++tenant.dispatched;
  dispatch.train = last != nullptr ? last->train : form_train(dispatch);
  if (last == nullptr) count_slot(*subscription->route, 1);
  if (last != nullptr && last->subscription == subscription) {
    dispatch.subscription_slot = last->subscription_slot;
  } else {
    if (dispatch.train) dispatch.subscription_slot = std::make_shared<bool>();
    ++subscription->in_flight;
  }
  auto entry = contenders_.extract({tenant.virtual_time, subscription->route->tenant});
  virtual_time_ = std::max(virtual_time_, tenant.virtual_time);
  tenant.virtual_time +=
      static_cast<double>(std::max(subscription->latency, kLeastCost)) / tenant.limits.weight;
  if (entry) entry.value().first = tenant.virtual_time;
  contenders_.insert(std::move(entry));

  ++subscription->turn;
  join(subscription, tenant.ready, tenant.ready.end());
  review(subscription, now);
  return dispatch;
}

void Scheduler::count_slot(Route& route, int change) {
  for (int* count : {&in_flight_, &route.tenant->in_flight, &route.in_flight, &route.host->in_flight})
    *count += change;
}

void Scheduler::answered(Dispatch& dispatch, const Result& result, Micros now) {
  adjust_window(*dispatch.subscription, result);
  note_pace(*dispatch.route, result, now);
  rates_.answered(dispatch.bookings, dispatch.at, now);
  free_slots(dispatch, now);
}

void Scheduler::free_slots(Dispatch& dispatch, Micros now) {
  Subscription& subscription = *dispatch.subscription;
  Route& route = *dispatch.route;
  if (dispatch.from_crowd) --route.tenant->crowd_in_flight;
  --route.tenant->dispatched;
  if (std::exchange(dispatch.subscription_slot, nullptr).use_count() <= 1) --subscription.in_flight;
  if (std::exchange(dispatch.train, nullptr).use_count() <= 1) count_slot(route, -1);
  read_ahead_.release(subscription, dispatch.delivery);
  starved_retry_at_ = now;
  mark_freed(route.host);
  if (subscription.line == &route.tenant->crowded && !subscription.stalled)
    leave_line(subscription);  // it holds less now
  review(dispatch.subscription, now);
}

void Scheduler::recorded(const Dispatch& dispatch, const std::optional<Judgement>& judgement, Micros now) {
  const Delivery& delivery = dispatch.delivery;
  Backlog& backlog = dispatch.subscription->backlog;
  if (!judgement) {
    backlog.finished(delivery);
    backlog.moved(delivery, Lane::kReplay, kLongAgo);  // a replay was passed over while this was held
  } else if (is_final(judgement->fate)) {
    backlog.finished(delivery);
  } else {
    backlog.moved(delivery, judged(delivery, *judgement).lane, judgement->due);
  }
  review(dispatch.subscription, now);
}

void Scheduler::put_back(Dispatch& dispatch, Micros now) {
  Backlog& backlog = dispatch.subscription->backlog;
  backlog.put_back(dispatch.delivery);
  // A replay of it may have been passed over while it was held.
  if (dispatch.subscription->configured_at >= dispatch.at)
    backlog.moved(dispatch.delivery, Lane::kReplay, kLongAgo);
  free_slots(dispatch, now);
}

}  // namespace webhooks
