#include "pg/shared/collector_lock.h"

#include "pg/support/guard.h"

namespace webhooks::pg {

namespace {

// The lock is advisory, because a rollback releases every other kind of session lock. Users cannot take it,
// because SQL can name only advisory locks whose last field is 1 or 2.
LOCKTAG collector_lock(Oid database) {
  LOCKTAG tag;
  SET_LOCKTAG_ADVISORY(tag, database, 0, 0, 0x7763);
  return tag;
}

}  // namespace

bool become_collector() {
  const LOCKTAG tag = collector_lock(MyDatabaseId);
  return call([&] { return LockAcquire(&tag, ExclusiveLock, true, true); }) != LOCKACQUIRE_NOT_AVAIL;
}

bool has_collector(Oid database) {
  const LOCKTAG tag = collector_lock(database);
  return LockWaiterCount(&tag) > 0;  // despite its name, it counts holders too
}

}  // namespace webhooks::pg
