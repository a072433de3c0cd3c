#include "pg/pipeline/catalog.h"

#include "core/event_type.h"
#include "pg/shared/memory.h"

namespace webhooks::pg {

namespace {

constexpr std::size_t kPage = 1000;

Target read_target(Row& row) {
  Target target;
  target.url = row.next<std::string>();
  target.profile = row.next<std::string>();
  target.allowed_networks = row.next<std::string>();
  target.header_prefix = row.next<std::string>();
  target.sealed_headers = row.next<std::string>();
  target.scheme = parse_scheme(row.next<std::string_view>());
  target.envelope = row.next<bool>();
  target.reset_at = row.next<Micros>();
  const auto ids = row.next<std::vector<std::string>>();
  const auto secrets = row.next<std::vector<std::string>>();
  const auto expiries = row.next<std::vector<Micros>>();
  for (std::size_t i = 0; i < ids.size(); ++i) target.keys.push_back({ids[i], secrets[i], expiries[i]});
  return target;
}

Health read_health(Row& row) {
  Health health;
  health.failing_since = row.next(kNever);
  health.breaker_opened_at = row.next(kNever);
  const Micros held_until = row.next(kLongAgo);
  // A rate limit shows again by itself.
  const std::string_view held_for = row.next<std::string_view>();
  for (const Hold hold : {Hold::kBreaker, Hold::kRetryAfter}) {
    if (held_for == hold_name(hold)) health.hold(hold, held_until);
  }
  return health;
}

}  // namespace

std::string_view hold_name(Hold hold) { return hold == Hold::kBreaker ? "breaker" : "retry_after"; }

void Catalog::load_all(Micros now) {
  static Query stored("SELECT id FROM webhooks._subscription");
  std::vector<std::string> ids;
  for (const auto& subscription : all_) ids.push_back(subscription->id);
  stored.each([&](Row& row) { ids.push_back(row.next<std::string>()); });
  reload(std::move(ids), now);
}

void Catalog::load(std::vector<std::string> ids, Micros now) {
  // A fan-out may have overlapped with unsubscribe, and the id may even have a new owner by now.
  static Query abandon("SELECT webhooks._abandon($1)");
  const auto strangers = reload(std::move(ids), now);
  if (!strangers.empty()) abandon.run(strangers);
}

// Returns the ids that are gone or new.
std::vector<std::string> Catalog::reload(std::vector<std::string> ids, Micros now) {
  static Query rows("SELECT * FROM webhooks._worker_subscription WHERE id = ANY ($1)");
  std::vector<std::string> strangers;
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  for (auto start = ids.begin(); start != ids.end();) {
    const auto end = start + std::min<std::ptrdiff_t>(kPage, ids.end() - start);
    const std::vector<std::string> page(std::exchange(start, end), end);
    std::set<std::string> missing(page.begin(), page.end());
    rows.each(
        [&](Row& row) {
          const auto id = row.next<std::string>();
          if (read_subscription(row, id, now)) strangers.push_back(id);
          missing.erase(id);
        },
        page);
    for (const std::string& id : missing) {
      remove(id, now);
      strangers.push_back(id);
    }
    check_for_interrupts();
  }
  return strangers;
}

void Catalog::load_tenants(Micros now) {
  static Query rows("SELECT name, t.* FROM unnest($1) name, webhooks._worker_tenant(name) t");
  std::vector<std::string_view> names;
  for (const auto& [name, audience] : audiences_) names.emplace_back(name);
  std::vector<std::string> switched;
  rows.each(
      [&](Row& row) {
        const auto tenant = row.next<std::string>();
        Audience& audience = audiences_[tenant];
        const bool was_enabled = audience.enabled;
        if (read_tenant(row, tenant, now) == was_enabled) return;
        audience.enabled = was_enabled;  // until its subscriptions are read, in case that fails
        for (const auto& [pattern, subscribers] : audience.by_pattern) {
          for (const auto& subscription : subscribers) switched.push_back(subscription->id);
        }
      },
      names);
  load(std::move(switched), now);
}

bool Catalog::read_tenant(Row& row, const std::string& tenant, Micros now) {
  Audience& audience = audiences_[tenant];
  audience.enabled = row.next<bool>();
  const TenantLimits limits{row.next<int>(), row.next<int>(), {row.next<int>(), row.next<Micros>()}};
  audience.weight = limits.weight;
  scheduler_.configure(tenant, limits, now);
  return audience.enabled;
}

// True for one that was not in memory.
bool Catalog::read_subscription(Row& row, const std::string& id, Micros now) {
  const auto tenant = row.next<std::string>();
  const Micros created_at = row.next<Micros>();
  auto known = all_.find(id);
  if (known != all_.end() && (*known)->created_at != created_at) {
    remove(id, now);
    known = all_.end();
  }
  const bool fresh = known == all_.end();
  const SubscriptionPtr subscription = fresh ? std::make_shared<Subscription>() : *known;
  Subscription& s = *subscription;
  if (!fresh) unindex(subscription);
  s.id = id;
  s.created_at = created_at;
  // One from the future was made before the clock went back, in a restart or a failover.
  if (fresh) s.gets_from = created_at > stamp() ? kLongAgo : created_at;

  SubscriptionLimits limits;
  limits.active = read_tenant(row, tenant, now);
  limits.active &= row.next<bool>();
  limits.ordered = row.next<bool>();
  limits.max_concurrency = row.next<int>();
  limits.rate = {row.next<int>(), row.next<Micros>()};
  limits.rate_per_type = row.next<bool>();
  const auto origin = row.next<std::string>();

  s.event_types = row.next<std::vector<std::string>>();
  s.filter = row.next<std::string>();
  s.inactive_since = row.next(kNever);
  s.timeout = row.next<Micros>();
  s.rules = {row.next<int>(), row.next<Micros>(), row.next<Micros>(), row.next<std::vector<int>>()};

  // Memory is ahead of the stored health, unless a user has wiped the slate since.
  const Micros resumed_at = row.next<Micros>();
  Health health = read_health(row);
  Target target = read_target(row);
  if (std::exchange(s.resumed_at, resumed_at) != resumed_at) s.health.disabled_reason.clear();
  if (s.target.reset_at != target.reset_at) {
    health.disabled_reason = s.health.disabled_reason;
    s.health = std::move(health);
  }
  if (s.target != target) {
    s.target = std::move(target);
    ++s.revision;
    s.signer.reset();
    end_fault(subscription);
  }

  scheduler_.configure(subscription, tenant, origin, limits, now);
  all_.insert(subscription);
  for (const std::string& pattern : s.event_types)
    audiences_[tenant].by_pattern[pattern].insert(subscription);
  return fresh;
}

void Catalog::unindex(const SubscriptionPtr& subscription) {
  auto& by_pattern = audiences_[subscription->tenant().name].by_pattern;
  for (const std::string& pattern : subscription->event_types) {
    by_pattern[pattern].erase(subscription);
    if (by_pattern[pattern].empty()) by_pattern.erase(pattern);
  }
  if (by_pattern.empty()) audiences_.erase(subscription->tenant().name);
}

void Catalog::remove(std::string_view id, Micros now) {
  const auto known = all_.find(id);
  if (known == all_.end()) return;
  const SubscriptionPtr subscription = all_.extract(known).value();
  unindex(subscription);
  subscription->signer.reset();
  ++subscription->revision;
  scheduler_.remove(subscription, now);
}

std::vector<SubscriptionPtr> Catalog::match(std::string_view tenant, std::string_view type,
                                            std::string_view after, std::size_t most) const {
  std::vector<SubscriptionPtr> found;
  const auto audience = audiences_.find(tenant);
  if (audience == audiences_.end()) return found;
  const auto add = [&](std::string_view pattern) {
    const auto subscribers = audience->second.by_pattern.find(pattern);
    if (subscribers == audience->second.by_pattern.end()) return;
    const auto sorted = std::ssize(found);
    auto next = subscribers->second.upper_bound(after);
    for (std::size_t n = 0; n < most && next != subscribers->second.end(); ++n) found.push_back(*next++);
    std::inplace_merge(found.begin(), found.begin() + sorted, found.end(), ById());
  };
  add(type);
  for_each_prefix(type, [&](std::string_view prefix) { add(std::string(prefix) + '*'); });
  found.erase(std::unique(found.begin(), found.end()), found.end());
  if (found.size() > most) found.resize(most);
  return found;
}

int Catalog::weight_of(std::string_view tenant) const {
  const auto audience = audiences_.find(tenant);
  return audience == audiences_.end() ? 1 : audience->second.weight;
}

// The views go on showing a fault until its end is saved.
void Catalog::end_fault(const SubscriptionPtr& subscription) {
  if (std::exchange(subscription->health.fault_until, kLongAgo) != kLongAgo) {
    scheduler_.limited_subscriptions.push_back(subscription);
  }
}

void Catalog::forget_signers(Micros now) {
  for (const auto& subscription : all_) {
    subscription->signer.reset();
    if (subscription->health.fault != Fault::kMasterKey) continue;
    end_fault(subscription);
    scheduler_.review(subscription, now);
  }
}

}  // namespace webhooks::pg
