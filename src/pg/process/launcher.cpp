#include "pg/process/launcher.h"

#include "pg/process/session.h"
#include "pg/shared/collector_lock.h"
#include "pg/shared/eviction.h"
#include "pg/shared/memory.h"
#include "pg/support/clock.h"
#include "pg/support/guard.h"
#include "pg/support/sleep.h"

namespace webhooks::pg {

namespace {

constexpr const char* kWorkerType = "webhooks worker";
constexpr Micros kRestartDelay = kSecond;
constexpr Micros kBusyNap = 50 * kMillisecond;
constexpr Micros kIdleNap = 10 * kSecond;
// Enough for a parallel query with default settings, or for a new logical subscription and its first copy.
constexpr int kSpareProcesses = 2;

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

BackgroundWorker describe_for(Oid database, const char* type, const char* function) {
  BackgroundWorker worker = describe(type, function);
  worker.bgw_restart_time = BGW_NEVER_RESTART;
  worker.bgw_main_arg = ObjectIdGetDatum(database);
  worker.bgw_notify_pid = MyProcPid;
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

// The background workers that the server and other extensions keep running, and this launcher.
int other_processes() {
  int count = 0;
  for (const PGPROC& process : std::span(ProcGlobal->allProcs, MaxBackends)) {
    const int pid = process.pid;
    const char* type = pid > 0 ? call([&] { return GetBackgroundWorkerTypeByPid(pid); }) : nullptr;
    if (type != nullptr && std::strcmp(type, kWorkerType) != 0 && std::strcmp(type, "parallel worker") != 0)
      ++count;
  }
  return count;
}

// Keeps a worker in each database that has the extension, and a collector in each that has sources, as far as
// max_worker_processes has room.
//
// Only a connection can tell whether a database has the extension, so every database gets a worker once. When
// there is no room, that worker only looks: it borrows a spare process for a moment, so that the launcher
// can say how many are needed.
class Launcher {
 public:
  // Returns how long to wait before the next call.
  Micros tend() {
    std::vector<std::uint64_t> installs;
    for (const Counters& each : shared().counters) installs.push_back(each.installs);
    reap();
    const std::set<Oid> present = connectable_databases();
    std::erase_if(databases_, [&](const auto& entry) {
      return !present.contains(entry.first) && entry.second.handle == nullptr;
    });
    const int reserved = other_processes() + kSpareProcesses;
    const int room = std::max(1, max_worker_processes - reserved);

    // Workers start one at a time, so that looking into many databases takes one process.
    bool starting = is_any_starting();
    bool busy = false;
    bool refused = false;
    int waiting = 0;
    for (const Oid oid : present) {
      Database& database = databases_[oid];
      const bool looked = database.looked_at == counters_of(oid).installs;
      if (find_area(oid) != nullptr || (looked && !database.has_extension)) continue;
      const bool admit = database.admitted || admitted() < room;
      if (looked && !admit) {
        ++waiting;
      } else if (starting || is_evicted(oid) || steady_clock() < database.restart_at) {
        busy = true;
      } else if (!refused && start(oid, database, admit)) {
        starting = true;
      } else {
        refused = true;
        if (!database.admitted) ++waiting;
      }
    }
    if (starting) return kBusyNap;  // it is too early to say whether all will fit

    // Workers come first. A collector that runs is among the reserved processes.
    int starting_collectors = 0;
    for (const WorkerArea& area : areas()) {
      const Oid oid = area.database;
      if (!area.wants_collector || has_collector(oid)) continue;
      if (admitted() + starting_collectors >= room) {
        ++waiting;
      } else if (is_evicted(oid) || steady_clock() < databases_[oid].collector_at || start_collector(oid)) {
        ++starting_collectors;
        busy = true;
      } else {
        refused = true;
      }
    }

    const bool short_of_room = waiting > 0 || refused;
    set_needed(short_of_room ? std::max(admitted() + waiting + reserved, max_worker_processes + 1) : 0);
    for (std::size_t i = 0; i < installs.size(); ++i) shared().counters[i].installs_handled = installs[i];
    return busy ? kBusyNap : short_of_room ? kSecond : kIdleNap;
  }

 private:
  struct Database {
    BackgroundWorkerHandle* handle = nullptr;
    Micros restart_at = kLongAgo;
    Micros collector_at = kLongAgo;
    // One of the available processes is this database's. It stays so while the worker restarts, or a waiting
    // database would take it.
    bool admitted = false;
    std::uint64_t installs = 0;              // Counters::installs, when the latest worker was started
    std::optional<std::uint64_t> looked_at;  // the same, for the worker that found has_extension
    bool has_extension = false;
  };

  [[nodiscard]] int admitted() const {
    return static_cast<int>(
        std::ranges::count_if(databases_, [](const auto& entry) { return entry.second.admitted; }));
  }

  // A worker that takes long to connect stops counting, so that it does not hold up other databases.
  bool is_any_starting() {
    return std::ranges::any_of(areas(), [&](WorkerArea& area) {
      return area.database != InvalidOid && area.status().pid == 0 &&
             steady_clock() < databases_[area.database].restart_at;
    });
  }

  static bool is_running(Database& database) {
    pid_t pid = 0;
    if (database.handle == nullptr) return false;
    if (call([&] { return GetBackgroundWorkerPid(database.handle, &pid); }) != BGWH_STOPPED) return true;
    pfree(std::exchange(database.handle, nullptr));
    return false;
  }

  // Frees the areas of workers that have ended. One that outlived an earlier launcher has no handle here.
  void reap() {
    for (WorkerArea& area : areas()) {
      const Oid oid = area.database;
      if (oid == InvalidOid) continue;
      Database& database = databases_[oid];
      database.admitted = !area.only_looks;
      if (is_running(database) || !area.close()) continue;
      const bool evicted = is_evicted(oid);  // then the worker may have left before it looked
      if (area.no_extension || !evicted) database.looked_at = database.installs;
      database.has_extension = !area.no_extension;
      database.admitted &= database.has_extension;
      if (!database.admitted || evicted) database.restart_at = kLongAgo;
      area.reset(InvalidOid);
    }
  }

  // False if the server has no free process.
  static bool start(Oid oid, Database& database, bool admit) {
    WorkerArea* area = find_area(InvalidOid);
    if (area == nullptr) return false;
    database.installs = counters_of(oid).installs;
    area->only_looks = !admit;
    area->reset(oid);
    BackgroundWorker worker = describe_for(oid, kWorkerType, "webhooks_worker_main");
    const bool registered = call([&] {
      MemoryContextSwitchTo(TopMemoryContext);
      return RegisterDynamicBackgroundWorker(&worker, &database.handle);
    });
    if (!registered) {
      if (area->close()) area->reset(InvalidOid);
      return false;
    }
    database.admitted = admit;
    database.restart_at = steady_clock() + kRestartDelay;
    return true;
  }

  bool start_collector(Oid oid) {
    BackgroundWorker worker = describe_for(oid, "webhooks collector", "webhooks_collector_main");
    if (!call([&] { return RegisterDynamicBackgroundWorker(&worker, nullptr); })) return false;
    databases_[oid].collector_at = steady_clock() + kRestartDelay;
    return true;
  }

  static void set_needed(int processes) {
    if (shared().processes_needed.exchange(processes) >= processes) return;
    report(WARNING, "webhooks has no background worker for some databases, which send nothing",
           "Increase max_worker_processes to " + std::to_string(processes) + " and restart the server.");
  }

  std::map<Oid, Database> databases_;
};

void run_launcher() {
  Launcher launcher;
  for (;;) {
    nap(launcher.tend());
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
  webhooks::pg::handle_signals();
  BackgroundWorkerInitializeConnection(nullptr, nullptr, 0);
  on_shmem_exit([](int, Datum) { webhooks::pg::shared().launcher = nullptr; }, 0);
  webhooks::pg::shared().launcher = MyLatch;
  webhooks::pg::guard(webhooks::pg::run_launcher);
}
