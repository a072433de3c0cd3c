#include "pg/pipeline/changes.h"

#include <malloc.h>

#include "pg/pipeline/egress_policies.h"
#include "pg/shared/clock.h"
#include "pg/store/events.h"
#include "pg/store/findings.h"

namespace webhooks::pg {

namespace {

StoredMode mode_in_force() {
  StoredMode mode = read_mode();
  mode.active &= settings.enabled;
  mode.fresh &= settings.enabled;
  mode.relay &= mode.active || mode.fresh;
  mode.fan_out &= mode.active || mode.fresh;
  mode.delivery &= mode.active;
  return mode;
}

}  // namespace

Changes::Changes(Scheduler& scheduler, SubscriptionCache& subscriptions, Relay& relay, Dispatcher& dispatcher,
                 DurabilityWait& durability)
    : scheduler_(scheduler),
      subscriptions_(subscriptions),
      relay_(relay),
      dispatcher_(dispatcher),
      durability_(durability),
      counters_(counters_of(MyDatabaseId)) {}

void Changes::apply(Transaction& transaction) {
  const std::uint64_t counted = counters_.changes;
  StoredChanges changes = take_changes();
  const StoredMode mode = mode_in_force();
  if (mode.active && !mode_.active) {
    const std::vector<Micros> stamps = latest_stamps();
    const Micros before = current_time();
    std::ranges::for_each(stamps, resume_clock_from);
    if (current_time() > before + kSecond) relay_.note_clock_was_behind(wall_clock());
  }
  const Micros now = current_time();
  const bool many = changes.subscriptions.size() > 1000 || reloaded_;

  if (changes.any || reloaded_) dispatcher_.recall();
  if (reloaded_ || changes.profiles || mode.active != mode_.active) configure_sending(mode);
  load_subscriptions(changes, mode, now);
  relay_.configure({mode.relay, mode.fan_out, mode.restored_before, mode.retention}, now);
  transaction.commit();
  if (many) malloc_trim(0);  // the memory that reading took lies scattered among the subscriptions
  mode_ = mode;
  required_allowlist_ = settings.require_allowlist;
  reloaded_ = false;

  // A test, a replay or a new key may have committed asynchronously. Nothing is signed until that commit is
  // durable.
  if (changes.any) seen_.reset();
  if (seen_ || durability_.wait()) {
    seen_ = counted;
  } else {
    not_before_ = current_time() + 100 * kMillisecond;
  }
}

void Changes::configure_sending(const StoredMode& mode) {
  scheduler_.configure({settings.max_concurrency, settings.max_host_concurrency, settings.max_inflight_bytes,
                        settings.max_rate});
  dispatcher_.senders().configure(mode.active || mode.fresh ? settings.senders : 0,
                                  load_egress_policies(policy_problem_));
}

void Changes::load_subscriptions(StoredChanges& changes, const StoredMode& mode, Micros now) {
  const bool activated = mode.active && !mode_.active;
  if (activated) note_clock_went_back();
  if (activated && !has_been_active_) {
    forget_faults();
    dispatcher_.restore_bookings();
    has_been_active_ = true;
  }
  subscriptions_.load(std::move(changes.subscriptions), now);
  if (activated || (mode.active && settings.require_allowlist != required_allowlist_))
    subscriptions_.load_all(now);
  if (changes.tenants) subscriptions_.load_tenants(now);
}

bool Changes::is_behind_snapshot() {
  // A commit shows in snapshots a moment before it raises the counter.
  const bool uncounted = counters_.changing > 0 || !is_current();
  const bool behind = (uncounted && has_changes()) || (mode_.fresh && !read_mode().fresh);
  if (behind) seen_.reset();
  return behind;
}

void Changes::look_for_restore() {
  if (!mode_.active && settings.enabled) seen_.reset();
}

std::string Changes::why_idle() const {
  if (reloaded_ || may_work()) return "";
  return settings.enabled ? "this database is a copy: run webhooks.activate() to let it send"
                          : "webhooks.enabled is off";
}

}  // namespace webhooks::pg
