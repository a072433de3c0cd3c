#pragma once

#include "pg/support/postgres.h"

namespace webhooks::pg {

// Flushes the WAL of every commit so far, asynchronous ones included, and returns its end.
XLogRecPtr flush_wal();

bool has_synchronous_standby();

// True without a synchronous standby.
bool standby_has(XLogRecPtr end);

}  // namespace webhooks::pg
