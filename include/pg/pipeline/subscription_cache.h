#pragma once

#include "core/scheduling/scheduler.h"
#include "pg/store/subscriptions.h"

namespace webhooks::pg {

// The subscriptions in memory, kept in step with the database and indexed for fan-out.
class SubscriptionCache {
 public:
  explicit SubscriptionCache(Scheduler& scheduler) : scheduler_(scheduler) {}

  // Each needs a transaction, and may be repeated if that fails.
  void load_all(Micros now);
  void load(std::vector<std::string> ids, Micros now);
  void load_tenants(Micros now);

  // Up to `most` of the tenant's subscriptions with a pattern for this type, in the order of their ids, from
  // the one after `after`.
  [[nodiscard]] std::vector<SubscriptionPtr> match(std::string_view tenant, std::string_view type,
                                                   std::string_view after, std::size_t most) const;
  [[nodiscard]] int weight_of(std::string_view tenant) const;
  // For when the master keys have changed.
  void forget_signers(Micros now);

 private:
  struct ById {
    using is_transparent = void;
    static std::string_view id(std::string_view text) { return text; }
    static std::string_view id(const SubscriptionPtr& subscription) { return subscription->id; }
    bool operator()(const auto& a, const auto& b) const { return id(a) < id(b); }
  };
  using Subscriptions = std::set<SubscriptionPtr, ById>;
  struct TenantIndex {
    bool enabled = true;
    int weight = 1;
    std::map<std::string, Subscriptions, std::less<>> by_pattern;
  };

  void apply(const StoredTenant& tenant, Micros now);
  bool apply(StoredSubscription& stored, Micros now);
  std::vector<std::string> reload(std::vector<std::string> ids, Micros now);
  void unindex(const SubscriptionPtr& subscription);
  void end_fault(const SubscriptionPtr& subscription);
  void remove(std::string_view id, Micros now);

  Scheduler& scheduler_;
  Subscriptions all_;
  std::map<std::string, TenantIndex, std::less<>> tenants_;
};

}  // namespace webhooks::pg
