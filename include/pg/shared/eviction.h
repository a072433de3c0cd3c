#pragma once

// Some commands need the worker out of the way: those that want a database without connections, and
// ALTER EXTENSION, which changes the worker's tables. Such a command evicts the worker from the database
// until its transaction ends, or its subtransaction is rolled back.

#include "pg/support/postgres.h"

namespace webhooks::pg {

bool alters_extension(Node* statement);

// For a backend, before each utility command.
void evict_for(Node* statement);

bool is_evicted(Oid database);

}  // namespace webhooks::pg
