#pragma once

// The worker steps aside for commands that need a database without connections, or tables that change under
// nobody, until their transaction ends.

#include "pg/support/postgres.h"

namespace webhooks::pg {

bool alters_extension(Node* statement);

// For a backend: before a utility command, and as its transaction ends. True if there were any.
void evict_for(Node* statement);
bool end_evictions();

bool is_evicted(Oid database);

}  // namespace webhooks::pg
