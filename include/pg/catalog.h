#pragma once

#include "core/scheduler.h"
#include "core/signer.h"
#include "pg/query.h"

namespace webhooks::pg {

// What a request is made from. An answer to a request made from other values proves nothing.
struct Target {
  struct SealedKey {
    std::string id;
    std::string secret;
    Micros expires_at;
    bool operator==(const SealedKey&) const = default;
  };

  std::string url;
  std::string profile;
  std::string allowed_networks;
  std::string header_prefix;
  std::string sealed_headers;
  std::vector<SealedKey> keys;  // newest first
  Scheme scheme = Scheme::kStandard;
  bool envelope = true;
  Micros reset_at = kLongAgo;

  bool operator==(const Target&) const = default;
};

struct Subscription : Flow {
  std::vector<std::string> event_types;
  std::string filter;  // a jsonb datum; empty for none
  Micros created_at = 0;
  Micros gets_from = 0;  // events due before this are not for it
  Micros inactive_since = kNever;
  Micros resumed_at = kLongAgo;
  Micros timeout = 0;
  RetryRules rules;
  Target target;
  unsigned revision = 0;           // of `target`
  std::unique_ptr<Signer> signer;  // made when first needed
};

using SubscriptionPtr = std::shared_ptr<Subscription>;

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
