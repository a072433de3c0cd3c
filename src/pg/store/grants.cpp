// The grants are needed for every row that is published or read through a view, so each backend keeps them
// until the server says that they, or the roles, have changed.

#include "pg/store/grants.h"

#include "pg/store/captured_events.h"
#include "pg/store/layout.h"
#include "pg/support/query.h"
#include "pg/support/run_as.h"

extern "C" {
#include <replication/logicalworker.h>
}

namespace webhooks::pg {

namespace {

constexpr const char* kTable = "_tenant_grant";
constexpr std::string_view kAnyTenant = "*";

std::vector<Oid> roles_in_maintenance;

struct Cache {
  std::map<Oid, Grants> roles;
  Oid table = InvalidOid;
  bool stale = false;
};

// The callbacks only set a flag, because they can run in the middle of a reading.
Cache* new_cache() {
  auto* cache = new Cache;
  call([&] {
    const auto on_table = [](Datum arg, Oid table) {
      auto* self = reinterpret_cast<Cache*>(DatumGetPointer(arg));
      if (table == InvalidOid || table == self->table) self->stale = true;
    };
    const auto on_role = [](Datum arg, int /*catalog*/, uint32 /*hash*/) {
      reinterpret_cast<Cache*>(DatumGetPointer(arg))->stale = true;
    };
    CacheRegisterRelcacheCallback(on_table, PointerGetDatum(cache));
    for (const int catalog : {AUTHOID, AUTHMEMROLEMEM, DATABASEOID}) {
      CacheRegisterSyscacheCallback(catalog, on_role, PointerGetDatum(cache));
    }
  });
  return cache;
}

// InvalidOid if the extension's schema has no such type.
Oid type_named(const char* name) {
  return call([&] {
    return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
                           ObjectIdGetDatum(get_namespace_oid("webhooks", true)));
  });
}

// Guessing at the grants could leave a role unconfined, so nobody but a superuser gets any further.
[[noreturn]] void refuse_altered_table() {
  throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
              "webhooks._tenant_grant has been altered, so no role's tenants are known",
              "Give it back its columns role (webhooks._role_name, not null) and tenant (text).");
}

// Reads like a catalog: whatever the caller's rights, and not under a snapshot older than a revocation.
Grants read_grants(Cache& cache, Oid role) {
  Grants grants;
  if (call([&] { return superuser_arg(role); })) return grants;

  Relation table = call([&] {
    cache.table = relation_named(kTable);
    return table_open(cache.table, AccessShareLock);
  });
  TupleDesc shape = RelationGetDescr(table);
  const int role_column = SPI_fnumber(shape, "role");
  const int tenant_column = SPI_fnumber(shape, "tenant");
  if (table->rd_rel->relkind != RELKIND_RELATION || role_column <= 0 || tenant_column <= 0 ||
      SPI_gettypeid(shape, tenant_column) != TEXTOID) {
    refuse_altered_table();
  }
  // Until ALTER EXTENSION UPDATE, the column holds version 0.1.0's bare OIDs.
  const bool named = SPI_gettypeid(shape, role_column) == type_named("_role_name");
  if (!named && SPI_gettypeid(shape, role_column) != type_named("_role")) refuse_altered_table();

  SysScanDesc scan = call([&] { return systable_beginscan(table, InvalidOid, false, nullptr, 0, nullptr); });
  while (HeapTuple row = call([&] { return systable_getnext(scan); })) {
    bool null = false;
    const Datum stored = heap_getattr(row, role_column, shape, &null);
    if (null) refuse_altered_table();
    const Oid grantee = named ? reinterpret_cast<const RoleName*>(DatumGetPointer(stored))->resolve()
                              : DatumGetObjectId(stored);
    if (!call([&] { return is_member_of_role_nosuper(role, grantee); })) continue;
    grants.confined = true;
    const Datum tenant = heap_getattr(row, tenant_column, shape, &null);
    if (!null) grants.tenants.emplace(bytes_of(tenant));
  }
  call([&] {
    systable_endscan(scan);
    table_close(table, AccessShareLock);
  });
  grants.any_one = grants.tenants.contains(kAnyTenant);
  return grants;
}

}  // namespace

Oid RoleName::resolve() const {
  return call([&] {
    return SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(oid)) ? oid : get_role_oid(NameStr(name), true);
  });
}

const Grants& grants_of(Oid role) {
  static Cache* const cache = new_cache();
  if (cache->stale) {
    cache->stale = false;
    cache->roles.clear();
  }
  auto found = cache->roles.find(role);
  if (found == cache->roles.end()) found = cache->roles.emplace(role, read_grants(*cache, role)).first;
  return found->second;
}

void note_current_role() {
  // Logical replication goes from one table's owner to the next with no statement in between.
  if (!InSecurityRestrictedOperation() || (IsLogicalWorker() && !InLocalUserIdChange())) {
    roles_in_maintenance.clear();
  }
  if (!InSecurityRestrictedOperation()) return;
  std::erase(roles_in_maintenance, GetUserId());
  roles_in_maintenance.push_back(GetUserId());
}

const std::vector<Oid>& maintained_roles() {
  note_current_role();
  return roles_in_maintenance;
}

Oid calling_role() {
  const std::vector<Oid>& roles = maintained_roles();
  const auto owner = std::find_if(roles.rbegin(), roles.rend(),
                                  [](Oid role) { return !call([&] { return superuser_arg(role); }); });
  return owner != roles.rend() ? *owner : GetOuterUserId();
}

bool caller_is_unconfined() {
  return holds_for_caller([](const Grants& grants) { return !grants.confined; });
}

void refresh_grantees() {
  // Anyone could make a schema with these names in a database that lacks the extension.
  if (!OidIsValid(call([] { return get_extension_oid("webhooks", true); })) ||
      !OidIsValid(type_named("_role_name"))) {
    return;
  }
  static Query refresh("SELECT webhooks._refresh_grantees()");
  run_as(outbox_owner(), [] { refresh.run(); });
}

}  // namespace webhooks::pg
