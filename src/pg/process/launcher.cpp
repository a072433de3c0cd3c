#include "pg/process/launcher.h"

#include "pg/shared/eviction.h"
#include "pg/shared/memory.h"
#include "pg/support/guard.h"
#include "pg/support/sleep.h"

namespace webhooks::pg {

namespace {

constexpr Micros kRestartDelay = kSecond;
constexpr Micros kNap = 10 * kSecond;

BackgroundWorker describe(const char* type, const char* function) {
  BackgroundWorker worker{};
  worker.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
  worker.bgw_start_time = BgWorkerStart_RecoveryFinished;
  strlcpy(worker.bgw_library_name, "webhooks", sizeof worker.bgw_library_name);
  strlcpy(worker.bgw_function_name, function, sizeof worker.bgw_function_name);
  strlcpy(worker.bgw_name, type, sizeof worker.bgw_name);
  strlcpy(worker.bgw_type, type, sizeof worker.bgw_type);
  return worker;
}

std::set<Oid> connectable_databases() {
  std::set<Oid> databases;
  call([&] {
    StartTransactionCommand();
    Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
    TableScanDesc scan = table_beginscan_catalog(catalog, 0, nullptr);
    while (HeapTuple tuple = heap_getnext(scan, ForwardScanDirection)) {
      const auto* row = reinterpret_cast<Form_pg_database>(GETSTRUCT(tuple));
      if (row->datallowconn && row->datconnlimit >= -1) databases.insert(row->oid);  // -2: half dropped
    }
    table_endscan(scan);
    table_close(catalog, AccessShareLock);
    CommitTransactionCommand();
  });
  return databases;
}

// Only a connection can tell whether a database has the extension, so each gets a worker once.
class Launcher {
 public:
  // Returns when to look again.
  Micros tend(Micros now) {
    reap(now);
    const std::set<Oid> present = connectable_databases();
    std::erase_if(databases_, [&](const auto& entry) {
      return !present.contains(entry.first) && entry.second.handle == nullptr;
    });
    // One new worker at a time, so that probing many databases takes one worker slot.
    bool probing = std::ranges::any_of(slots(), [&](Slot& slot) {
      return slot.database != InvalidOid && slot.status().pid == 0 &&
             now < databases_[slot.database].started_at + kRestartDelay;
    });

    Micros next = now + kNap;
    bool starved = false;
    for (const Oid oid : present) {
      Database& database = databases_[oid];
      if (find_slot(oid) != nullptr || is_evicted(oid) || database.absent_at == counters_of(oid).installs)
        continue;
      if (!probing && !starved && now >= database.started_at + kRestartDelay) {
        probing = start(oid, database, now);
        starved = !probing;
      }
      next = now + (starved ? kRestartDelay : kRestartDelay / 20);
    }
    if (next < now + kRestartDelay) return next;  // too early to say whether all will fit
    if (starved && !shared().out_of_workers) {
      report(WARNING, "webhooks has no free background worker slot", "Increase max_worker_processes.");
    }
    shared().out_of_workers = starved;
    return next;
  }

 private:
  struct Database {
    BackgroundWorkerHandle* handle = nullptr;
    Micros started_at = kLongAgo;
    std::uint64_t installs = 0;              // as counted before the worker started
    std::optional<std::uint64_t> absent_at;  // that count, if the worker found no extension
  };

  static bool is_running(Database& database) {
    pid_t pid = 0;
    if (database.handle == nullptr) return false;
    if (call([&] { return GetBackgroundWorkerPid(database.handle, &pid); }) != BGWH_STOPPED) return true;
    pfree(std::exchange(database.handle, nullptr));
    return false;
  }

  // Frees the slots of workers that have ended. One that outlived an earlier launcher has no handle here.
  void reap(Micros now) {
    for (Slot& slot : slots()) {
      const Oid oid = slot.database;
      if (oid == InvalidOid) continue;
      Database& database = databases_[oid];
      if (is_running(database) || !slot.close()) continue;
      if (slot.no_extension) database.absent_at = database.installs;
      if (slot.no_extension || is_evicted(oid)) database.started_at = now - kRestartDelay;
      slot.reset(InvalidOid);
    }
  }

  static bool start(Oid oid, Database& database, Micros now) {
    Slot* slot = find_slot(InvalidOid);
    if (slot == nullptr) return false;
    database.installs = counters_of(oid).installs;
    slot->reset(oid);
    BackgroundWorker worker = describe("webhooks worker", "webhooks_worker_main");
    worker.bgw_restart_time = BGW_NEVER_RESTART;
    worker.bgw_main_arg = ObjectIdGetDatum(oid);
    worker.bgw_notify_pid = MyProcPid;
    const bool registered = call([&] {
      MemoryContextSwitchTo(TopMemoryContext);
      return RegisterDynamicBackgroundWorker(&worker, &database.handle);
    });
    if (registered) database.started_at = now;
    if (!registered && slot->close()) slot->reset(InvalidOid);
    return registered;
  }

  std::map<Oid, Database> databases_;
};

void run_launcher() {
  Launcher launcher;
  for (;;) {
    const Micros now = GetCurrentTimestamp();
    nap(launcher.tend(now) - now);
    reload_if_asked();
  }
}

}  // namespace

void register_launcher() {
  BackgroundWorker worker = describe("webhooks launcher", "webhooks_launcher_main");
  worker.bgw_restart_time = 1;
  RegisterBackgroundWorker(&worker);
}

}  // namespace webhooks::pg

extern "C" PGDLLEXPORT void webhooks_launcher_main(Datum /*arg*/) {
  pqsignal(SIGHUP, SignalHandlerForConfigReload);
  pqsignal(SIGTERM, die);
  BackgroundWorkerUnblockSignals();
  BackgroundWorkerInitializeConnection(nullptr, nullptr, 0);
  on_shmem_exit([](int, Datum) { webhooks::pg::shared().launcher = nullptr; }, 0);
  webhooks::pg::shared().launcher = MyLatch;
  webhooks::pg::guard(webhooks::pg::run_launcher);
}
