// The worker process: it connects, sets up its session and finds out whether there is work for it.

#include <malloc.h>

#include "pg/process/session.h"
#include "pg/process/worker.h"
#include "pg/shared/eviction.h"
#include "pg/support/sleep.h"

namespace webhooks::pg {

namespace {

// The SQL of another version may not be what this library expects, so the worker runs none of it and waits.
void wait_for_update(WorkerArea& area, const Installation& installation) {
  const std::string problem =
      "the library is version " WEBHOOKS_VERSION " but the extension is version " + installation.version +
      ": run ALTER EXTENSION webhooks UPDATE, or restart the server if the library is the older";
  report(WARNING, "webhooks sends nothing, as " + problem);
  WorkerStatus status{};
  status.pid = MyProcPid;
  status.started_at = wall_clock();
  set_text(status.problem, problem);
  while (!is_evicted(MyDatabaseId) && look_for_extension() == installation) {
    status.heartbeat_at = wall_clock();
    area.set_status(status);
    nap(kSecond);
  }
}

void work(Oid database) {
  WorkerArea* area = find_area(database);
  if (area == nullptr || !area->claim(database)) return;
  const auto leave = [](int /*code*/, Datum arg) {
    reinterpret_cast<WorkerArea*>(DatumGetPointer(arg))->leave();
    wake_launcher();
  };
  call([&] { on_shmem_exit(leave, PointerGetDatum(area)); });
  if (is_evicted(database)) return;
  Installation installation = connect_to(database);
  area->latch = MyLatch;

  // Each batch frees what the next one needs, and handing that back to the kernel costs page faults.
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
  mallopt(M_MMAP_THRESHOLD, 4 << 20);
  mallopt(M_MXFAST, 0);

  area->no_extension = installation.oid == InvalidOid;
  if (area->no_extension || area->only_looks) return;
  if (installation.version != WEBHOOKS_VERSION) return wait_for_update(*area, installation);
  // Never destroyed: exit need not free a hundred thousand subscriptions one by one.
  static auto* const worker = new Worker(*area, std::move(installation));
  worker->run();
}

}  // namespace

}  // namespace webhooks::pg

extern "C" PGDLLEXPORT void webhooks_worker_main(Datum database) {
  webhooks::pg::handle_signals();
  webhooks::pg::guard([&] { webhooks::pg::work(DatumGetObjectId(database)); });
}
