// These hooks see every statement of every database, so each makes its cheapest test first.

#include "pg/process/access_hooks.h"

#include "pg/store/captured_events.h"
#include "pg/store/grants.h"
#include "pg/support/settings.h"
#include "pg/support/system_catalog.h"

extern "C" {
#include <catalog/objectaccess.h>
#include <catalog/objectaddress.h>
#include <catalog/pg_proc.h>
}

namespace webhooks::pg {

namespace {

ExecutorCheckPerms_hook_type previous_check = nullptr;
ExecutorStart_hook_type previous_start = nullptr;
object_access_hook_type previous_access = nullptr;
ProcessUtility_hook_type previous_utility = nullptr;
emit_log_hook_type previous_log = nullptr;

bool is_our_schema(Oid schema) {
  return call([&] {
    return schema == get_namespace_oid("webhooks", true) && OidIsValid(get_extension_oid("webhooks", true));
  });
}

// RETURNING id needs the right to select that column, which would also show other tenants' ids. Row-level
// security is no answer, because it refuses COPY FROM. The extension's views and functions read as the owner.
void check_read(Oid relation, Oid reader) {
  if (!is_outbox(relation)) return;
  const Oid owner = outbox_owner();
  if (call([&] { return has_privs_of_role(OidIsValid(reader) ? reader : GetUserId(), owner); })) return;
  if (settings.tenant[0] == '\0' && caller_is_unconfined()) return;
  throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE,
              "permission denied to read the outbox, which holds all tenants' events",
              "A confined role, and any role while webhooks.tenant is set, gets its ids from INSERT ... "
              "RETURNING id.");
}

// Under session_replication_role = replica, only triggers that are enabled ALWAYS fire. Those on our tables
// are, but triggers on views cannot be, and ENABLE TRIGGER ALL undoes it for a table. So a write that would
// skip one of our triggers is refused, unless it is a superuser's restore.
void check_replica_write(Oid relation, AclMode rights) {
  if (!is_our_schema(call([&] { return get_rel_namespace(relation); }))) return;
  const bool skips_trigger = call([&] {
    if (rights == ACL_INSERT && !check_function_bodies && superuser()) return false;
    const int events = ((rights & ACL_INSERT) != 0 ? TRIGGER_TYPE_INSERT : 0) |
                       ((rights & ACL_UPDATE) != 0 ? TRIGGER_TYPE_UPDATE : 0) |
                       ((rights & ACL_DELETE) != 0 ? TRIGGER_TYPE_DELETE : 0);
    Relation table = table_open(relation, AccessShareLock);
    bool found = false;
    for (int i = 0; table->trigdesc != nullptr && i < table->trigdesc->numtriggers; ++i) {
      const Trigger& trigger = table->trigdesc->triggers[i];
      found |= trigger.tgenabled == TRIGGER_FIRES_ON_ORIGIN && (trigger.tgtype & events) != 0 &&
               get_func_namespace(trigger.tgfoid) == RelationGetNamespace(table);
    }
    table_close(table, AccessShareLock);
    return found;
  });
  if (!skips_trigger) return;
  throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE,
              "this write to webhooks." + std::string(call([&] { return get_rel_name(relation); })) +
                  " is not allowed while session_replication_role is replica",
              "Run RESET session_replication_role first.");
}

void check_rights(Oid relation, AclMode rights, Oid user) {
  constexpr AclMode kWrites = ACL_INSERT | ACL_UPDATE | ACL_DELETE;
  if (relation < FirstNormalObjectId) return;
  // The target of a plain INSERT reads back only its own rows.
  if ((rights & ACL_SELECT) != 0 && (rights & kWrites) != ACL_INSERT) check_read(relation, user);
  if (SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA && (rights & kWrites) != 0) {
    check_replica_write(relation, rights);
  }
}

// The server calls this for COPY too, and each time that it runs a cached plan.
#if PG_VERSION_NUM >= 160000
bool on_check(List* tables, List* entries, bool raise) {
  using Entry = RTEPermissionInfo;
  if (previous_check != nullptr && !previous_check(tables, entries, raise)) return false;
#else
bool on_check(List* entries, bool raise) {
  using Entry = RangeTblEntry;
  if (previous_check != nullptr && !previous_check(entries, raise)) return false;
#endif
  guard([&] {
    note_current_role();
    for (int i = 0; i < list_length(entries); ++i) {
      const auto* entry = static_cast<const Entry*>(list_nth(entries, i));
      check_rights(entry->relid, entry->requiredPerms, entry->checkAsUser);
    }
  });
  return true;
}

// A MERGE that only inserts asks for the same rights as INSERT ... RETURNING, but it scans its target.
void on_start(QueryDesc* query, int flags) {
  const PlannedStmt* statement = query->plannedstmt;
  const auto check_merge = [&](const void* plan) {
    if (plan == nullptr || !IsA(plan, ModifyTable)) return;
    const auto* write = static_cast<const ModifyTable*>(plan);
    if (write->operation != CMD_MERGE) return;
    guard([&] { check_read(rt_fetch(write->nominalRelation, statement->rtable)->relid, InvalidOid); });
  };
  check_merge(statement->planTree);
  for (int i = 0; i < list_length(statement->subplans); ++i) check_merge(list_nth(statement->subplans, i));
  (previous_start != nullptr ? previous_start : standard_ExecutorStart)(query, flags);
}

// An OID in the catalog row that the current command has just written, which the caches do not show yet.
Oid just_written(Oid catalog, Oid object, AttrNumber column) {
  const auto lookup = call([&] {
    return CatalogLookup{catalog, get_object_oid_index(catalog), get_object_attnum_oid(catalog),
                         SnapshotSelf};
  });
  return lookup.read(object, column);
}

// A trigger on one of our tables would run with the owner's rights. So would a function or a domain in our
// schema that matches one of our calls better than the intended one. Only a superuser may therefore create
// these, even if a careless GRANT ALL has given others the right.
void check_definition(Oid catalog, Oid object) {
  if (call([] { return superuser(); })) return;
  const bool trigger = catalog == TriggerRelationId;
  const Oid parent = just_written(catalog, object, call([&] {
                                    return trigger ? AttrNumber{Anum_pg_trigger_tgrelid}
                                                   : get_object_attnum_namespace(catalog);
                                  }));
  if (!is_our_schema(trigger ? call([&] { return get_rel_namespace(parent); }) : parent)) return;
  throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE,
              trigger ? "only a superuser may put a trigger or a foreign key on the tables of webhooks"
                      : "only a superuser may define objects in the schema webhooks",
              "The extension could run such code with a superuser's rights.");
}

void on_access(ObjectAccessType access, Oid catalog, Oid object, int part, void* argument) {
  if (previous_access != nullptr) previous_access(access, catalog, object, part, argument);
  if (access == OAT_FUNCTION_EXECUTE) guard(note_current_role);
  if ((access == OAT_POST_CREATE || access == OAT_POST_ALTER) &&
      (catalog == TriggerRelationId || catalog == ProcedureRelationId || catalog == TypeRelationId)) {
    guard([&] { check_definition(catalog, object); });
  }
}

// A tenant grant finds its role by OID or by name. Renaming the role makes the stored name useless, and
// dropping it the OID. So both are brought up to date before either happens.
void on_utility(PlannedStmt* plan, const char* text, bool read_only, ProcessUtilityContext context,
                ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* destination,
                QueryCompletion* completion) {
  guard(note_current_role);
  Node* statement = plan->utilityStmt;
  const bool renames =
      IsA(statement, RenameStmt) && castNode(RenameStmt, statement)->renameType == OBJECT_ROLE;
  if ((renames || IsA(statement, DropRoleStmt)) && !XactReadOnly) guard(refresh_grantees);
  (previous_utility != nullptr ? previous_utility : standard_ProcessUtility)(
      plan, text, read_only, context, parameters, environment, destination, completion);
}

// The server checks the NOT NULL of the outbox's key before our constraint runs, and would log the payload
// twice: with the row that failed, and with the statement.
void on_log(ErrorData* error) {
  if (error->sqlerrcode == ERRCODE_NOT_NULL_VIOLATION && is_about_outbox(*error)) {
    error->detail = nullptr;
    error->hide_stmt = error->hide_ctx = true;
  }
  if (previous_log != nullptr) previous_log(error);
}

}  // namespace

void install_access_hooks() {
  previous_check = std::exchange(ExecutorCheckPerms_hook, on_check);
  previous_start = std::exchange(ExecutorStart_hook, on_start);
  previous_access = std::exchange(object_access_hook, on_access);
  previous_log = std::exchange(emit_log_hook, on_log);
  previous_utility = std::exchange(ProcessUtility_hook, on_utility);
}

}  // namespace webhooks::pg
