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

Installation look_for_extension(bool first) {
  Transaction transaction("looking for the extension", {});
  if (first) pin_session();
  Installation installation = Installation::read();
  transaction.commit();
  return installation;
}

}  // namespace webhooks::pg
