#pragma once

#include "core/scheduling/scheduler.h"
#include "core/signing/signer.h"
#include "pg/support/query.h"

namespace webhooks::pg {

// The subscriptions in memory, kept in step with the database and indexed for fan-out.
class Catalog {
 public:
  explicit Catalog(Scheduler& scheduler) : scheduler_(scheduler) {}

  // Each needs a transaction, and may be repeated if that fails.
  void load_all(Micros now);
  void load(std::vector<std::string> ids, Micros now);
  void load_tenants(Micros now);

  // In the order of their ids, those after `after` with a pattern for this type. At most `most`.
  [[nodiscard]] std::vector<SubscriptionPtr> match(std::string_view tenant, std::string_view type,
                                                   std::string_view after, std::size_t most) const;
  [[nodiscard]] int weight_of(std::string_view tenant) const;
  void forget_signers(Micros now);

 private:
  struct ById {
    using is_transparent = void;
    static std::string_view id(std::string_view text) { return text; }
    static std::string_view id(const SubscriptionPtr& subscription) { return subscription->id; }
    bool operator()(const auto& a, const auto& b) const { return id(a) < id(b); }
  };
  using Subscribers = std::set<SubscriptionPtr, ById>;
  struct Audience {
    bool enabled = true;
    int weight = 1;
    std::map<std::string, Subscribers, std::less<>> by_pattern;
  };

  bool read_tenant(Row& row, const std::string& tenant, Micros now);
  std::vector<std::string> reload(std::vector<std::string> ids, Micros now);
  bool read_subscription(Row& row, const std::string& id, Micros now);
  void unindex(const SubscriptionPtr& subscription);
  void end_fault(const SubscriptionPtr& subscription);
  void remove(std::string_view id, Micros now);

  Scheduler& scheduler_;
  Subscribers all_;
  std::map<std::string, Audience, std::less<>> audiences_;
};

std::string_view hold_name(Hold hold);

}  // namespace webhooks::pg
