// How the scheduler tells the relay which tenants have a use for more deliveries.

#include "core/scheduling/scheduler.h"

namespace webhooks {

namespace {

// One subscription that wants more is reason to hurry, since its events may be anywhere among the tenant's.
// The exception is a tenant at its own rate limit, which can send no more whichever of them it is for.
bool has_enough_queued(const Tenant& tenant, Micros now) {
  const auto any = [&](Demand demand) { return tenant.by_demand[static_cast<std::size_t>(demand)] > 0; };
  if (any(Demand::kWants)) return any(Demand::kBehind) && tenant.limited_until > now;
  return any(Demand::kBehind) || any(Demand::kStopped);
}

}  // namespace

void Scheduler::update_demand(Subscription& subscription, Micros opens) {
  Demand demand = subscription.backlog.at_end() ? Demand::kWants : Demand::kBehind;
  if (opens == kNever) demand = subscription.gone ? Demand::kGone : Demand::kStopped;
  auto& counts = subscription.tenant().by_demand;
  --counts[static_cast<std::size_t>(std::exchange(subscription.demand, demand))];
  ++counts[static_cast<std::size_t>(demand)];
}

bool Scheduler::has_enough(const std::string& name, Micros now) {
  const auto known = tenants_.find(name);
  if (known == tenants_.end() || !has_enough_queued(*known->second, now)) return false;
  known->second->relay_waits = true;
  return true;
}

void Scheduler::report_demand(Tenant& tenant, Micros now) {
  if (!tenant.relay_waits || has_enough_queued(tenant, now)) return;
  tenant.relay_waits = false;
  wanting_.push_back(tenant.name);
}

}  // namespace webhooks
