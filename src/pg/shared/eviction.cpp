#include "pg/shared/eviction.h"

#include "pg/shared/memory.h"

namespace webhooks::pg {

namespace {

// An eviction is a lock, so it ends exactly when the command's transaction or subtransaction does, and there
// can be any number. The lock names a shared object in pg_extension. No such object exists, so nothing else
// takes that lock, and unlike an advisory lock it is out of users' reach.
LOCKTAG eviction_lock(Oid database) {
  LOCKTAG tag;
  SET_LOCKTAG_OBJECT(tag, InvalidOid, ExtensionRelationId, database, 0);
  return tag;
}

void evict(Oid database) {
  const LOCKTAG tag = eviction_lock(database);
  LockAcquire(&tag, AccessShareLock, false, false);
  if (const WorkerArea* area = find_area(database)) area->wake();
}

// The server checks the caller's rights only later. Without this check, any user could stop the worker.
void evict(const char* name, bool as_template = false) {
  const Oid database = get_database_oid(name, true);
  HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
  if (tuple == nullptr) return;
  const auto* row = reinterpret_cast<Form_pg_database>(GETSTRUCT(tuple));
  const bool entitled = has_privs_of_role(GetUserId(), row->datdba) || (as_template && row->datistemplate);
  ReleaseSysCache(tuple);
  if (entitled) evict(database);
}

const char* option_named(const List* options, const char* name, const char* otherwise) {
  for (int i = 0; i < list_length(options); ++i) {
    auto* option = list_nth_node(DefElem, options, i);
    if (std::strcmp(option->defname, name) == 0 && option->arg != nullptr) return defGetString(option);
  }
  return otherwise;
}

}  // namespace

bool alters_extension(Node* statement) {
  return IsA(statement, AlterExtensionStmt) &&
         std::strcmp(castNode(AlterExtensionStmt, statement)->extname, "webhooks") == 0 && superuser();
}

void evict_for(Node* statement) {
  if (IsA(statement, DropdbStmt)) {
    evict(castNode(DropdbStmt, statement)->dbname);
  } else if (IsA(statement, CreatedbStmt)) {
    evict(option_named(castNode(CreatedbStmt, statement)->options, "template", "template1"), true);
  } else if (IsA(statement, RenameStmt)) {
    const auto* rename = castNode(RenameStmt, statement);
    if (rename->renameType == OBJECT_DATABASE) evict(rename->subname);
  } else if (IsA(statement, AlterDatabaseStmt)) {
    const auto* alter = castNode(AlterDatabaseStmt, statement);
    if (option_named(alter->options, "tablespace", nullptr) != nullptr) evict(alter->dbname);
  } else if (alters_extension(statement)) {
    evict(MyDatabaseId);
  }
}

bool is_evicted(Oid database) {
  const LOCKTAG tag = eviction_lock(database);
  return LockWaiterCount(&tag) > 0;  // despite its name, it counts holders too
}

}  // namespace webhooks::pg
