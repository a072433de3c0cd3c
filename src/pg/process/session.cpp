#include "pg/process/session.h"

#include "pg/store/transaction.h"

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

}  // namespace

void handle_signals() {
  pqsignal(SIGHUP, SignalHandlerForConfigReload);
  pqsignal(SIGTERM, die);
  BackgroundWorkerUnblockSignals();
}

Installation connect_to(Oid database) {
  call([&] { BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0); });
  // A new background worker ignores SIGHUP until it has its handler, so it may have missed a reload.
  call([] { ProcessConfigFile(PGC_SIGHUP); });
  Transaction transaction("setting up the session", {});
  pin_session();
  transaction.commit();
  return look_for_extension();
}

Installation look_for_extension() {
  Transaction transaction("looking for the extension", {});
  Installation installation = Installation::read();
  transaction.commit();
  return installation;
}

}  // namespace webhooks::pg
