#pragma once

#include "pg/support/postgres.h"

namespace webhooks::pg {

// Flushes the WAL of every commit so far, asynchronous ones included, and returns its end.
XLogRecPtr flush_wal();

bool has_synchronous_standby();

// Whether the synchronous standby has flushed the WAL up to `end`. Always true if there is no such standby.
bool standby_has(XLogRecPtr end);

}  // namespace webhooks::pg
