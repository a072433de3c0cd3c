#pragma once

// A database's collector holds a lock for as long as it runs. So there is never a second one, and anybody can
// tell whether there is one.

#include "pg/support/postgres.h"

namespace webhooks::pg {

// For the process that has connected to the database. False if it has a collector already.
bool become_collector();

bool has_collector(Oid database);

}  // namespace webhooks::pg
