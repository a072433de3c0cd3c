#pragma once

#include "core/stats.h"
#include "pg/pipeline/new_deliveries.h"
#include "pg/pipeline/subscription_cache.h"
#include "pg/store/events.h"

namespace webhooks::pg {

// Turns events into deliveries.
struct FanOut {
  struct Progress {
    int work = 0;  // counted in deliveries
    int made = 0;
    std::optional<std::string> resume_after;  // set when there are more subscriptions to go
  };

  // Looks at up to `most` subscriptions, from the one after `after`.
  Progress run(const std::string& tenant, const Event& event, std::string_view after, int most);

  Transaction& transaction;
  const SubscriptionCache& subscriptions;
  NewDeliveries& deliveries;
  Stats& stats;
  Micros collects_since;  // a subscription that has been inactive since before this gets nothing
};

}  // namespace webhooks::pg
