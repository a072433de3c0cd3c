#pragma once

#include "pg/pipeline/catalog.h"
#include "pg/store/queue.h"
#include "pg/store/stats.h"

namespace webhooks::pg {

// Turns events into deliveries, within one transaction.
class FanOut {
 public:
  struct Progress {
    int examined = 0;
    int queued = 0;
    std::optional<std::string> resume_after;  // set when there are more subscriptions to go
  };

  // A subscription that has been inactive since before `collects_since` gets nothing.
  FanOut(Transaction& transaction, const Catalog& catalog, Micros collects_since)
      : transaction_(transaction), catalog_(catalog), collects_since_(collects_since) {}

  Progress run(const std::string& tenant, const Event& event, std::string_view after, int most);

  // Before the commit, and after it.
  void store();
  void hand_over(Scheduler& scheduler, Micros now);

  Stats stats;

 private:
  struct Made {
    SubscriptionPtr subscription;
    Delivery delivery;
    bool dead;
  };

  Transaction& transaction_;
  const Catalog& catalog_;
  Micros collects_since_;
  std::vector<Made> made_;
};

}  // namespace webhooks::pg
