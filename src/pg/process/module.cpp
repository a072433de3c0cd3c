#include "pg/process/access_hooks.h"
#include "pg/process/launcher.h"
#include "pg/shared/commit_hooks.h"
#include "pg/shared/memory.h"
#include "pg/store/estimates.h"
#include "pg/support/postgres.h"
#include "pg/support/settings.h"

extern "C" {

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init() {  // NOLINT(bugprone-reserved-identifier): the server's name for it
  webhooks::pg::define_settings();
  // Loaded any later, as pg_upgrade does, it must not fail; the functions that need more say so.
  if (!process_shared_preload_libraries_in_progress) return;
  webhooks::pg::request_shared_memory();
  webhooks::pg::install_commit_hooks();
  webhooks::pg::install_access_hooks();
  webhooks::pg::install_estimate_hook();
  if (!IsBinaryUpgrade) webhooks::pg::register_launcher();
}
}
