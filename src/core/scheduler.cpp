#include "core/scheduler.h"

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

// The crowd keeps a few slots, or a tenant whose other flows never leave it room would starve it.
bool may_serve_crowd(const Tenant& tenant) {
  return !tenant.crowded.empty() && (has_unreserved_slot(tenant) ||
                                     tenant.crowd_in_flight < reserve_of(tenant.limits.max_concurrency) / 4);
}

void leave_line(Flow& flow) {
  if (flow.line != nullptr) std::exchange(flow.line, nullptr)->erase(flow.place);
}

void join(const FlowPtr& flow, Line& line, Line::iterator before) {
  if (flow->line != nullptr) {
    line.splice(before, *flow->line, flow->place);
  } else {
    flow->place = line.insert(before, flow);
  }
  flow->line = &line;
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

// A flow earns concurrency with answers, and loses it when the receiver hangs or pushes back.
void adjust_window(Flow& flow, const Result& result) {
  flow.latency += (result.duration_us - flow.latency) / 4;
  flow.stalled = result.failure == Failure::kTimeout;
  if (flow.stalled || result.status == 429 || result.retry_after_s > 0 || flow.health.breaker_open()) {
    flow.window = std::max(flow.health.breaker_open() ? 0 : flow.window / 2, Flow::kLeastWindow);
    flow.wary = true;
  } else if (result.failure == Failure::kNone && flow.window < flow.limits.max_concurrency) {
    // Only a window that is in use has proved anything.
    if (flow.backlog.held() * 2 >= static_cast<std::size_t>(flow.window)) flow.window += flow.wary ? 0.25 : 1;
  }
}

}  // namespace

// The lines and their flows own each other.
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

void Scheduler::configure(const FlowPtr& flow, const std::string& tenant_name, const std::string& host_name,
                          const FlowLimits& limits, Micros now) {
  leave_line(*flow);
  if (!flow->route || flow->host != host_name) {
    flow->host = host_name;
    flow->route = route_of(tenant_named(tenant_name), nullptr);
    flow->window = Flow::kFirstWindow;
  }
  const bool same_rate =
      flow->limits.rate == limits.rate && flow->limits.rate_per_type == limits.rate_per_type;
  if (!same_rate && std::exchange(flow->limited_until, kLongAgo) > now) limited_flows.push_back(flow);
  flow->limits = limits;
  for (const Lane lane : kLanes) unload(*flow, lane);
  flow->backlog.rescan(limits.ordered);
  flow->configured_at = now;
  read_ahead_.forget_refusal(*flow);
  review(flow, now);
}

void Scheduler::remove(const FlowPtr& flow, Micros now) {
  flow->gone = true;
  read_ahead_.forget_refusal(*flow);
  review(flow, now);
}

void Scheduler::forget_idle(Micros now) {
  const auto unused = [](const auto& entry) { return entry.second.use_count() == 1; };
  std::erase_if(routes_, [&](const auto& entry) { return unused(entry) && !entry.second->waiting; });
  std::erase_if(hosts_, unused);
  std::erase_if(tenants_, unused);
  rates_.forget_idle(now);
}

Micros Scheduler::opens_at(const Flow& flow, Lane lane, Micros now) {
  const Health& health = flow.health;
  if (flow.gone) return kNever;
  if (lane == Lane::kTest) return health.fault_until;
  if (!flow.limits.active || !health.disabled_reason.empty()) return kNever;
  return std::max(health.opens_at(), rates_.opens_at(flow, now));
}

std::optional<Lane> Scheduler::next_lane(const Flow& flow, Micros now) {
  const Backlog& backlog = flow.backlog;
  if (flow.in_flight >= flow.limits.max_concurrency) return std::nullopt;
  if (backlog.ready(Lane::kTest) > 0 && opens_at(flow, Lane::kTest, now) <= now) return Lane::kTest;
  if (flow.in_flight >= flow.concurrency() || opens_at(flow, Lane::kFirst, now) > now) return std::nullopt;
  return ready_lane(flow);
}

std::optional<Lane> Scheduler::ready_lane(const Flow& flow) {
  for (std::size_t i = 0; i < kLaneTurns.size(); ++i) {
    const Lane lane = kLaneTurns[(flow.turn + i) % kLaneTurns.size()];
    if (flow.backlog.ready(lane) > 0) return lane;
  }
  return std::nullopt;
}

void Scheduler::unload(Flow& flow, Lane lane) {
  while (flow.backlog.ready(lane) > 0) {
    Delivery delivery = flow.backlog.take(lane);
    read_ahead_.release(flow, delivery);
    flow.backlog.put_back(delivery);
  }
}

// Puts the flow wherever it now belongs: in line to send, in line for rows, or asleep.
void Scheduler::review(const FlowPtr& flow, Micros now) {
  Micros wakeup = kNever;
  const Micros usual_opens = opens_at(*flow, Lane::kFirst, now);
  for (const Lane lane : kLanes) {
    const Micros opens = lane == Lane::kTest ? opens_at(*flow, lane, now) : usual_opens;
    if (opens > now + 2 * kSecond) unload(*flow, lane);
    const Micros due = flow->backlog.next_due(lane);
    if (opens <= now && due <= now) {
      if (read_ahead_.is_low(*flow, lane)) read_ahead_.want(flow);
    } else if (opens <= now) {
      wakeup = std::min(wakeup, due);
    } else if (due != kNever || flow->backlog.ready(lane) > 0) {
      wakeup = std::min(wakeup, opens);
      if (opens != kNever && opens > flow->health.opens_at()) report_limited(limited_flows, flow, opens);
    }
  }
  set_timer(flow_timers_, flow, wakeup);

  if (!next_lane(*flow, now)) {
    leave_line(*flow);
  } else if (flow->line == nullptr) {
    if (!flow->route->host) flow->route = route_of(flow->route->tenant, host_named(flow->host));
    join(flow, flow->tenant().ready, flow->tenant().ready.end());
  }
  review(flow->route->tenant, now);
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

void Scheduler::offer(const FlowPtr& flow, Delivery& delivery, Micros now) {
  flow->tenant().offered_at = now;
  read_ahead_.offer(*flow, delivery, opens_at(*flow, Lane::kFirst, now) <= now);
  review(flow, now);
}

void Scheduler::read(QueueReader& reader, Micros now) {
  read_ahead_.read(
      reader, now, [&](Flow& flow, Lane lane) { return opens_at(flow, lane, now) <= now; },
      [&](const FlowPtr& flow) { review(flow, now); });
}

void Scheduler::advance(Micros now) {
  while (!flow_timers_.empty() && flow_timers_.begin()->first <= now) {
    review(FlowPtr(flow_timers_.begin()->second), now);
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
  return std::min({flow_timers_.empty() ? kNever : flow_timers_.begin()->first,
                   tenant_timers_.empty() ? kNever : tenant_timers_.begin()->first,
                   read_ahead_.has_starved() ? starved_retry_at_ : kNever});
}

bool Scheduler::has_host_share(const Route& route) const {
  const int limit = limits_.max_host_concurrency;
  return has_share(route.in_flight, 1, limit - route.host->in_flight, (limit + 2) / 4);
}

void Scheduler::park(const FlowPtr& flow) {
  Route& route = *flow->route;
  join(flow, route.parked, route.parked.end());
  if (!std::exchange(route.waiting, true)) route.host->waiting.emplace(route.tenant->virtual_time, &route);
}

void Scheduler::mark_freed(const std::shared_ptr<Host>& host) {
  if (!host->waiting.empty() && !std::exchange(host->freed, true)) freed_hosts_.push_back(host);
}

// Gives each host that has room to one waiting flow, of the tenant that has had least.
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
      join(FlowPtr(route.parked.front()), route.tenant->ready, route.tenant->ready.begin());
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

// Starts the tenant's first flow, or moves it to where it has to wait.
std::optional<Dispatch> Scheduler::serve(const TenantPtr& tenant, Micros now) {
  const bool crowd = may_serve_crowd(*tenant);
  const bool roomy = crowd || has_unreserved_slot(*tenant);
  const FlowPtr flow = (crowd ? tenant->crowded : tenant->ready).front();
  const int free = tenant->limits.max_concurrency - tenant->in_flight;
  const auto lane = next_lane(*flow, now);
  if (!lane) {
    leave_line(*flow);
  } else if (!roomy && (flow->stalled || !has_share(flow->in_flight, 1, free, free))) {
    join(flow, tenant->crowded, tenant->crowded.end());
  } else if (!has_host_share(*flow->route)) {
    park(flow);
  } else {
    return start(flow, *lane, nullptr, now);
  }
  review(flow, now);
  return std::nullopt;
}

Dispatch Scheduler::start(const FlowPtr& flow, Lane lane, const Dispatch* last, Micros now) {
  Dispatch dispatch;
  dispatch.flow = flow;
  dispatch.delivery = flow->backlog.take(lane);
  dispatch.at = now;
  dispatch.probe = flow->health.breaker_open() && lane != Lane::kTest;
  dispatch.route = flow->route;
  if (dispatch.delivery.envelope) {
    dispatch.put_off_until = rates_.put_off(*flow, dispatch.delivery, now);
    if (dispatch.put_off_until <= now) dispatch.bookings = rates_.take(*flow, dispatch.delivery, now);
  }

  Tenant& tenant = flow->tenant();
  dispatch.from_crowd = flow->line == &tenant.crowded;
  if (dispatch.from_crowd) ++tenant.crowd_in_flight;
  ++tenant.dispatched;
  dispatch.train = last != nullptr ? last->train : form_train(dispatch);
  if (last == nullptr) count_slot(*flow->route, 1);
  if (last != nullptr && last->flow == flow) {
    dispatch.flow_slot = last->flow_slot;
  } else {
    if (dispatch.train) dispatch.flow_slot = std::make_shared<bool>();
    ++flow->in_flight;
  }
  auto entry = contenders_.extract({tenant.virtual_time, flow->route->tenant});
  virtual_time_ = std::max(virtual_time_, tenant.virtual_time);
  tenant.virtual_time += static_cast<double>(std::max(flow->latency, kLeastCost)) / tenant.limits.weight;
  if (entry) entry.value().first = tenant.virtual_time;
  contenders_.insert(std::move(entry));

  ++flow->turn;
  join(flow, tenant.ready, tenant.ready.end());
  review(flow, now);
  return dispatch;
}

void Scheduler::count_slot(Route& route, int change) {
  for (int* count : {&in_flight_, &route.tenant->in_flight, &route.in_flight, &route.host->in_flight})
    *count += change;
}

void Scheduler::answered(Dispatch& dispatch, const Result& result, Micros now) {
  adjust_window(*dispatch.flow, result);
  note_pace(*dispatch.route, result, now);
  rates_.answered(dispatch.bookings, dispatch.at, now);
  free_slots(dispatch, now);
}

void Scheduler::free_slots(Dispatch& dispatch, Micros now) {
  Flow& flow = *dispatch.flow;
  Route& route = *dispatch.route;
  if (dispatch.from_crowd) --route.tenant->crowd_in_flight;
  --route.tenant->dispatched;
  if (std::exchange(dispatch.flow_slot, nullptr).use_count() <= 1) --flow.in_flight;
  if (std::exchange(dispatch.train, nullptr).use_count() <= 1) count_slot(route, -1);
  read_ahead_.release(flow, dispatch.delivery);
  starved_retry_at_ = now;
  mark_freed(route.host);
  if (flow.line == &route.tenant->crowded && !flow.stalled) leave_line(flow);  // it holds less now
  review(dispatch.flow, now);
}

void Scheduler::recorded(const Dispatch& dispatch, const std::optional<Judgement>& judgement, Micros now) {
  const Delivery& delivery = dispatch.delivery;
  Backlog& backlog = dispatch.flow->backlog;
  if (!judgement) {
    backlog.finished(delivery);
    backlog.moved(delivery, Lane::kReplay, kLongAgo);  // a replay was passed over while this was held
  } else if (is_final(judgement->fate)) {
    backlog.finished(delivery);
  } else {
    backlog.moved(delivery, judged(delivery, *judgement).lane, judgement->due);
  }
  review(dispatch.flow, now);
}

void Scheduler::put_back(Dispatch& dispatch, Micros now) {
  Backlog& backlog = dispatch.flow->backlog;
  backlog.put_back(dispatch.delivery);
  // A replay of it may have been passed over while it was held.
  if (dispatch.flow->configured_at >= dispatch.at) backlog.moved(dispatch.delivery, Lane::kReplay, kLongAgo);
  free_slots(dispatch, now);
}

}  // namespace webhooks
