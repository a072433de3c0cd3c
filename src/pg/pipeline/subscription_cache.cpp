#include "pg/pipeline/subscription_cache.h"

#include "core/event_type.h"
#include "core/ids.h"
#include "pg/support/guard.h"

namespace webhooks::pg {

namespace {

constexpr std::size_t kPage = 1000;  // subscriptions read by one query

}  // namespace

void SubscriptionCache::load_all(Micros now) {
  std::vector<std::string> ids = all_subscription_ids();
  for (const auto& subscription : all_) ids.push_back(subscription->id);
  reload(std::move(ids), now);
}

void SubscriptionCache::load(std::vector<std::string> ids, Micros now) {
  const auto gone_or_new = reload(std::move(ids), now);
  if (!gone_or_new.empty()) abandon_deliveries(gone_or_new);
}

// Returns the ids that are gone or new.
std::vector<std::string> SubscriptionCache::reload(std::vector<std::string> ids, Micros now) {
  std::vector<std::string> gone_or_new;
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  for (auto start = ids.begin(); start != ids.end();) {
    const auto end = start + std::min<std::ptrdiff_t>(kPage, ids.end() - start);
    const std::vector<std::string> page(std::exchange(start, end), end);
    std::set<std::string> missing(page.begin(), page.end());
    read_subscriptions(page, [&](StoredSubscription& stored) {
      if (apply(stored, now)) gone_or_new.push_back(stored.id);
      missing.erase(stored.id);
    });
    for (const std::string& id : missing) {
      remove(id, now);
      gone_or_new.push_back(id);
    }
    check_for_interrupts();
  }
  return gone_or_new;
}

void SubscriptionCache::load_tenants(Micros now) {
  std::vector<std::string_view> names;
  for (const auto& [name, index] : tenants_) names.emplace_back(name);
  std::vector<std::string> switched;
  for (const StoredTenant& tenant : read_tenants(names)) {
    apply(tenant, now);
    // index.enabled changes only when the tenant's subscriptions are read. So if that fails, the next call
    // sees the difference again and retries.
    const TenantIndex& index = tenants_[tenant.name];
    if (tenant.enabled == index.enabled) continue;
    for (const auto& [pattern, subscriptions] : index.by_pattern) {
      for (const auto& subscription : subscriptions) switched.push_back(subscription->id);
    }
  }
  load(std::move(switched), now);
}

void SubscriptionCache::apply(const StoredTenant& tenant, Micros now) {
  tenants_[tenant.name].weight = tenant.limits.weight;
  scheduler_.configure(tenant.name, tenant.limits, now);
}

// True for a subscription that was not in memory.
bool SubscriptionCache::apply(StoredSubscription& stored, Micros now) {
  auto known = all_.find(stored.id);
  if (known != all_.end() && (*known)->created_at != stored.created_at) {
    remove(stored.id, now);
    known = all_.end();
  }
  const bool is_new = known == all_.end();
  const SubscriptionPtr subscription = is_new ? std::make_shared<Subscription>() : *known;
  Subscription& s = *subscription;
  if (is_new) {
    s.id = stored.id;
    s.key = subscription_key(s.id);
    s.created_at = stored.created_at;
    s.has_answered = stored.answered_in.has_value();
    s.answered_in = stored.answered_in.value_or(0);
  } else {
    unindex(subscription);
  }

  // The health in memory is newer than the stored one, unless a user has resumed or reset the subscription
  // since.
  if (s.resumed_at != stored.settings.resumed_at) s.health.disabled_reason.clear();
  if (s.target.reset_at != stored.target.reset_at) {
    stored.health.disabled_reason = s.health.disabled_reason;
    s.health = std::move(stored.health);
  }
  static_cast<SubscriptionSettings&>(s) = std::move(stored.settings);
  if (s.target != stored.target) {
    s.target = std::move(stored.target);
    ++s.revision;
    s.signer.reset();
    if (s.tokens) s.tokens->forget();
    s.health.awaits_token_until = kLongAgo;
    end_fault(subscription);
  }

  apply(stored.tenant, now);
  scheduler_.configure(subscription, stored.tenant.name, stored.origin, stored.limits, now);
  all_.insert(subscription);
  TenantIndex& index = tenants_[stored.tenant.name];
  index.enabled = stored.tenant.enabled;
  for (const std::string& pattern : s.interest.event_types) index.by_pattern[pattern].insert(subscription);
  return is_new;
}

void SubscriptionCache::unindex(const SubscriptionPtr& subscription) {
  auto& by_pattern = tenants_[subscription->tenant().name].by_pattern;
  for (const std::string& pattern : subscription->interest.event_types) {
    by_pattern[pattern].erase(subscription);
    if (by_pattern[pattern].empty()) by_pattern.erase(pattern);
  }
  if (by_pattern.empty()) tenants_.erase(subscription->tenant().name);
}

void SubscriptionCache::remove(std::string_view id, Micros now) {
  const auto known = all_.find(id);
  if (known == all_.end()) return;
  const SubscriptionPtr subscription = all_.extract(known).value();
  unindex(subscription);
  subscription->signer.reset();
  ++subscription->revision;
  scheduler_.remove(subscription, now);
}

std::vector<SubscriptionPtr> SubscriptionCache::match(std::string_view tenant, std::string_view type,
                                                      std::string_view after, std::size_t most) const {
  std::vector<SubscriptionPtr> found;
  const auto index = tenants_.find(tenant);
  if (index == tenants_.end()) return found;
  const auto add = [&](std::string_view pattern) {
    const auto matching = index->second.by_pattern.find(pattern);
    if (matching == index->second.by_pattern.end()) return;
    const auto sorted = std::ssize(found);
    auto next = matching->second.upper_bound(after);
    for (std::size_t n = 0; n < most && next != matching->second.end(); ++n) found.push_back(*next++);
    std::inplace_merge(found.begin(), found.begin() + sorted, found.end(), ById());
  };
  add(type);
  for_each_prefix(type, [&](std::string_view prefix) { add(std::string(prefix) + '*'); });
  found.erase(std::unique(found.begin(), found.end()), found.end());
  if (found.size() > most) found.resize(most);
  return found;
}

int SubscriptionCache::weight_of(std::string_view tenant) const {
  const auto index = tenants_.find(tenant);
  return index == tenants_.end() ? 1 : index->second.weight;
}

// The views go on showing a fault until its end is saved.
void SubscriptionCache::end_fault(const SubscriptionPtr& subscription) {
  if (std::exchange(subscription->health.fault_until, kLongAgo) != kLongAgo) {
    scheduler_.report_hold(subscription);
  }
}

void SubscriptionCache::forget_signers(Micros now) {
  for (const auto& subscription : all_) {
    subscription->signer.reset();
    if (subscription->health.fault != Fault::kMasterKey) continue;
    end_fault(subscription);
    scheduler_.review(subscription, now);
  }
}

}  // namespace webhooks::pg
