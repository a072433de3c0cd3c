// The worker process: it connects, sets up its session and finds out whether there is work for it.

#include <malloc.h>

#include "pg/process/session.h"
#include "pg/process/worker.h"
#include "pg/shared/eviction.h"
#include "pg/support/sleep.h"

namespace webhooks::pg {

namespace {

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
  while (!is_evicted(MyDatabaseId) && look_for_extension(false) == installation) {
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

  Installation installation = look_for_extension(true);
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
