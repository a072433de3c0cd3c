#pragma once

#include "pg/pipeline/durability_wait.h"
#include "pg/pipeline/relay.h"
#include "pg/store/administration.h"

namespace webhooks::pg {

// Keeps the worker's memory in step with what users change.
//
// A function that changes something stores a row that names it, and its commit raises a counter in shared
// memory. The worker signs nothing while that counter is ahead of it, and reads again only what the rows
// name.
class Changes {
 public:
  Changes(Scheduler& scheduler, SubscriptionCache& subscriptions, Relay& relay, Dispatcher& dispatcher,
          DurabilityWait& durability);

  // Whether memory reflects every change whose COMMIT has returned, and the latest settings.
  [[nodiscard]] bool is_current() const { return seen_ == counters_.changes && !reloaded_; }
  [[nodiscard]] bool may_sign() const { return mode_.delivery && is_current() && ConfigReloadPending == 0; }
  // Whether the snapshot shows a change that the worker has not read. The relay must then wait, or a new
  // subscription could miss events of that snapshot.
  bool is_behind_snapshot();

  [[nodiscard]] Micros due_at() const { return is_current() ? kNever : not_before_; }
  // Reads the changes, and commits the transaction.
  void apply(Transaction& transaction);
  void settings_reloaded() { reloaded_ = true; }
  // A restore writes its rows without signalling a change. So while the database is not active, the worker
  // reads its mode again each time that this is called.
  void look_for_restore();

  // The stored mode, less what webhooks.enabled and a missing activation forbid.
  [[nodiscard]] const StoredMode& mode() const { return mode_; }
  [[nodiscard]] bool may_work() const { return mode_.active || mode_.fresh; }
  // Each is empty if all is well.
  [[nodiscard]] std::string why_idle() const;
  [[nodiscard]] const std::string& policy_problem() const { return policy_problem_; }

 private:
  void configure_sending(const StoredMode& mode);
  void load_subscriptions(StoredChanges& changes, const StoredMode& mode, Micros now);

  Scheduler& scheduler_;
  SubscriptionCache& subscriptions_;
  Relay& relay_;
  Dispatcher& dispatcher_;
  DurabilityWait& durability_;
  const Counters& counters_;

  StoredMode mode_;
  std::optional<std::uint64_t> seen_;
  Micros not_before_ = kLongAgo;
  bool reloaded_ = true;
  bool required_allowlist_ = false;
  bool has_been_active_ = false;
  std::string policy_problem_;
};

}  // namespace webhooks::pg
