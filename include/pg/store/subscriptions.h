#pragma once

// What users have set for subscriptions and tenants, as the worker reads it.

#include "core/scheduling/subscription.h"

namespace webhooks::pg {

struct StoredTenant {
  std::string name;
  bool enabled;
  TenantLimits limits;
};

struct StoredSubscription {
  std::string id;
  StoredTenant tenant;
  std::string origin;
  Micros created_at;
  SubscriptionSettings settings;
  SubscriptionLimits limits;
  Target target;
  Health health;
  std::optional<Micros> answered_in;  // the duration of its latest attempt, if that got a status
};

std::vector<std::string> all_subscription_ids();
// Visits those that exist.
void read_subscriptions(const std::vector<std::string>& ids,
                        const std::function<void(StoredSubscription&)>& visit);
std::vector<StoredTenant> read_tenants(const std::vector<std::string_view>& names);

// Discards deliveries that were queued for deleted subscriptions with these ids. A fan-out that ran at the
// same time as the unsubscribe can leave such rows behind.
void abandon_deliveries(const std::vector<std::string>& subscription_ids);
// Lets subscriptions that were made before the clock went back get new events.
void note_clock_went_back();

}  // namespace webhooks::pg
