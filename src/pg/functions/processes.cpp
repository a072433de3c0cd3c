// How SQL tells the background processes of a change, and asks how they are.

#include "pg/shared/collector_lock.h"
#include "pg/shared/commit_hooks.h"
#include "pg/shared/memory.h"
#include "pg/support/datum.h"

namespace webhooks::pg {

WEBHOOKS_FUNCTION(install) {
  note_installed();
  PG_RETURN_VOID();
}

WEBHOOKS_FUNCTION(signal) {
  note_changed();
  PG_RETURN_VOID();
}

// The state of a database whose worker has not reported yet, with the cause if it is known.
static const char* state_without_worker(bool has_area, WorkerStatus::Text& problem) {
  const Counters& counters = counters_of(MyDatabaseId);
  if (is_installing()) {
    set_text(problem, "the worker starts when this transaction has committed");
    return "starting";
  }
  if (has_area || counters.installs_handled != counters.installs) return "starting";
  const int needed = shared().processes_needed;
  if (needed == 0) return "none";
  set_text(problem, "no background worker is free for this database; raise max_worker_processes to " +
                        std::to_string(needed) + ", on standbys first, and restart the server");
  return "no_slot";
}

WEBHOOKS_FUNCTION(at_max_rate) {
  WorkerArea* area = find_area(MyDatabaseId);
  return BoolGetDatum(area != nullptr && area->status().at_max_rate);
}

WEBHOOKS_FUNCTION(worker) {
  WorkerArea* area = find_area(MyDatabaseId);
  WorkerStatus status = area != nullptr ? area->status() : WorkerStatus{};
  const char* state = status.problem[0] != '\0' ? "waiting" : "running";
  if (status.pid == 0) state = state_without_worker(area != nullptr, status.problem);

  const auto known = [&](auto value) {
    return to_value(status.pid != 0 ? std::optional(value) : std::nullopt);
  };
  const auto text = [](const WorkerStatus::Text& value) { return to_value(unless_empty(value.data())); };
  std::vector<std::int32_t> senders;
  std::ranges::copy_if(status.sender_pids, std::back_inserter(senders), std::identity());
  return record(fcinfo, {to_value(WEBHOOKS_VERSION), to_value(state), text(status.problem), known(status.pid),
                         known(Timestamp{status.started_at}), known(Timestamp{status.heartbeat_at}),
                         known(status.in_flight), known(status.bytes), known(senders),
                         known(status.sender_restarts), text(status.confinement), text(status.sender_problem),
                         text(status.keyring_problem), text(status.cleanup_problem)});
}

WEBHOOKS_FUNCTION(has_collector) { PG_RETURN_BOOL(has_collector(MyDatabaseId)); }

}  // namespace webhooks::pg
