#include "pg/shared/eviction.h"

#include "pg/shared/memory.h"

namespace webhooks::pg {

namespace {

bool evicting = false;  // in the current transaction

void evict(Oid database) {
  for (Eviction& eviction : shared().evictions) {
    int vacant = 0;
    if (!eviction.pid.compare_exchange_strong(vacant, MyProcPid)) continue;
    eviction.database = database;
    evicting = true;
    if (const Slot* slot = find_slot(database)) slot->wake();
    return;
  }
}

// Only for those whose command may succeed: others must not be able to stop the worker.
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

bool end_evictions() {
  if (!std::exchange(evicting, false)) return false;
  for (Eviction& eviction : shared().evictions) {
    if (eviction.pid != MyProcPid) continue;
    eviction.database = InvalidOid;
    eviction.pid = 0;
  }
  return true;
}

bool is_evicted(Oid database) {
  return std::ranges::any_of(shared().evictions,
                             [&](const Eviction& eviction) { return eviction.database == database; });
}

}  // namespace webhooks::pg
