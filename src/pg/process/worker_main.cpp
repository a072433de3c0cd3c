// The worker process: it connects, sets up its session and finds out whether there is work for it.

#include <malloc.h>

#include "pg/process/worker.h"
#include "pg/shared/eviction.h"
#include "pg/support/sleep.h"

namespace webhooks::pg {

namespace {

// Nothing that a database's owner can set may steer the worker. Statistics on queue tables are always
// stale, so its plans use indexes whatever they say.
void pin_session() {
  static constexpr std::array<std::pair<const char*, const char*>, 20> kSettings{{
      {"search_path", "pg_catalog, pg_temp"},
      {"role", "none"},
      {"application_name", "webhooks"},
      {"default_transaction_isolation", "read committed"},
      {"default_transaction_read_only", "off"},
      {"synchronous_commit", "off"},
      {"lock_timeout", "10ms"},
      {"transaction_timeout", "0"},
      {"exit_on_error", "off"},
      {"jit", "off"},
      {"plan_cache_mode", "force_generic_plan"},
      {"max_parallel_workers_per_gather", "0"},
      {"enable_seqscan", "off"},
      {"enable_bitmapscan", "off"},
      {"enable_hashjoin", "off"},
      {"enable_mergejoin", "off"},
      {"enable_indexscan", "on"},
      {"enable_tidscan", "on"},
      {"enable_nestloop", "on"},
      {"webhooks.tenant", ""},
  }};
  call([] {
    for (const auto& [name, value] : kSettings) {
      if (GetConfigOption(name, true, false) != nullptr)
        SetConfigOption(name, value, PGC_SUSET, PGC_S_OVERRIDE);
    }
  });
}

Installation look(bool first) {
  Transaction transaction("looking for the extension", {});
  if (first) pin_session();
  Installation installation = Installation::read();
  transaction.commit();
  return installation;
}

// The SQL of another version may not be what this library expects, so the worker runs none of it and waits.
void wait_for_update(Slot& slot, const Installation& installation) {
  const std::string problem =
      "the library is version " WEBHOOKS_VERSION " but the extension is version " + installation.version +
      ": run ALTER EXTENSION webhooks UPDATE, or restart the server if the library is the older";
  report(WARNING, "webhooks sends nothing, as " + problem);
  WorkerStatus status{};
  status.pid = MyProcPid;
  status.started_at = wall_clock();
  set_text(status.problem, problem);
  while (!is_evicted(MyDatabaseId) && look(false) == installation) {
    status.heartbeat_at = wall_clock();
    slot.set_status(status);
    nap(kSecond);
  }
}

void work(Oid database) {
  Slot* slot = find_slot(database);
  if (slot == nullptr || !slot->claim(database)) return;
  const auto leave = [](int /*code*/, Datum arg) {
    reinterpret_cast<Slot*>(DatumGetPointer(arg))->leave();
    wake_launcher();
  };
  call([&] { on_shmem_exit(leave, PointerGetDatum(slot)); });
  if (is_evicted(database)) return;
  call([&] { BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0); });
  slot->latch = MyLatch;

  // Each batch frees what the next one needs, and handing that back to the kernel costs page faults.
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_MXFAST, 0);

  Installation installation = look(true);
  slot->no_extension = installation.oid == InvalidOid;
  if (slot->no_extension || slot->probe_only) return;
  if (installation.version != WEBHOOKS_VERSION) return wait_for_update(*slot, installation);
  // A new background worker ignores SIGHUP until it has its handler, so it may have missed a reload.
  call([] { ProcessConfigFile(PGC_SIGHUP); });
  // Never destroyed: exit need not free a hundred thousand subscriptions one by one.
  static auto* const worker = new Worker(*slot, std::move(installation));
  worker->run();
}

}  // namespace

}  // namespace webhooks::pg

extern "C" PGDLLEXPORT void webhooks_worker_main(Datum database) {
  pqsignal(SIGHUP, SignalHandlerForConfigReload);
  pqsignal(SIGTERM, die);
  BackgroundWorkerUnblockSignals();
  webhooks::pg::guard([&] { webhooks::pg::work(DatumGetObjectId(database)); });
}
