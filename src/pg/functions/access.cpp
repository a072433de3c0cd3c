// The one place that decides a caller's tenants. It runs for every row published or read through a
// view, so the grants are kept until the server says that they, or the roles, have changed.

#include "pg/functions/access.h"

#include "pg/store/tables.h"
#include "pg/support/datum.h"
#include "pg/support/settings.h"

namespace webhooks::pg {

namespace {

constexpr std::string_view kAnyTenant = "*";

// What one role is granted, by itself or through the roles it is a member of.
struct Grants {
  bool confined = false;
  bool any_one = false;  // whichever tenant webhooks.tenant names
  std::set<std::string, std::less<>> tenants;

  [[nodiscard]] bool allows(std::string_view tenant) const {
    if (!confined) return true;
    if (any_one) return settings.tenant[0] != '\0' && tenant != kSystemTenant;
    return tenants.contains(tenant);
  }
};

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

// Reads like a catalog: whatever the caller's rights, and not under a snapshot older than a revocation.
Grants read_grants(Cache& cache, Oid role) {
  Grants grants;
  if (call([&] { return superuser_arg(role); })) return grants;

  Relation table = call([&] {
    cache.table = relation_named(tenant_grant::kTable);
    return table_open(cache.table, AccessShareLock);
  });
  SysScanDesc scan = call([&] { return systable_beginscan(table, InvalidOid, false, nullptr, 0, nullptr); });
  while (HeapTuple row = call([&] { return systable_getnext(scan); })) {
    bool null = false;
    const Oid grantee =
        DatumGetObjectId(heap_getattr(row, tenant_grant::kRole, RelationGetDescr(table), &null));
    if (!call([&] { return is_member_of_role_nosuper(role, grantee); })) continue;
    grants.confined = true;
    const Datum tenant = heap_getattr(row, tenant_grant::kTenant, RelationGetDescr(table), &null);
    if (!null) grants.tenants.emplace(bytes_of(tenant));
  }
  call([&] {
    systable_endscan(scan);
    table_close(table, AccessShareLock);
  });
  grants.any_one = grants.tenants.contains(kAnyTenant);
  return grants;
}

// Valid until the next call.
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

// The session's role counts too, or SET ROLE to a group role would lift a confinement.
template <class Test>
bool holds_for_caller(Test test) {
  const Oid role = GetOuterUserId();
  const Oid session = GetSessionUserId();
  return test(grants_of(role)) && (session == role || test(grants_of(session)));
}

bool unconfined() {
  return holds_for_caller([](const Grants& grants) { return !grants.confined; });
}

bool granted(std::string_view tenant) {
  return holds_for_caller([&](const Grants& grants) { return grants.allows(tenant); });
}

bool narrowed() { return settings.tenant[0] != '\0'; }

bool narrowed_away_from(std::string_view tenant) { return narrowed() && tenant != settings.tenant; }

[[noreturn]] void refuse(const std::string& message, const char* hint) {
  throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE, message, hint);
}

void require_global() {
  if (!unconfined()) {
    refuse("permission denied: this concerns all tenants, and the role is confined to some",
           "Use a role that webhooks.grant_tenant has not confined.");
  }
  if (narrowed()) {
    refuse("permission denied: this concerns all tenants, and webhooks.tenant names one",
           "Run RESET webhooks.tenant first.");
  }
}

}  // namespace

void require_tenant(std::string_view tenant) {
  const auto denied = [&] { return "permission denied for tenant \"" + std::string(tenant) + "\""; };
  if (narrowed_away_from(tenant)) refuse(denied(), "The setting webhooks.tenant names another tenant.");
  if (granted(tenant)) return;
  if (!narrowed() && !holds_for_caller([](const Grants& grants) { return !grants.any_one; })) {
    refuse(denied(), "This role must name its tenant first, with SET LOCAL webhooks.tenant.");
  }
  refuse(denied(), "Name a tenant that webhooks.grant_tenant has given this role.");
}

WEBHOOKS_FUNCTION(sees) {
  if (PG_ARGISNULL(0)) return BoolGetDatum(!narrowed() && unconfined());
  const auto tenant = text_at(fcinfo, 0);
  return BoolGetDatum(!narrowed_away_from(tenant) && granted(tenant));
}

WEBHOOKS_FUNCTION(require_tenant) {
  if (PG_ARGISNULL(0)) {
    require_global();
  } else {
    require_tenant(text_at(fcinfo, 0));
  }
  PG_RETURN_VOID();
}

WEBHOOKS_FUNCTION(require_global) {
  require_global();
  PG_RETURN_VOID();
}

WEBHOOKS_FUNCTION(unconfined) { return BoolGetDatum(unconfined()); }

WEBHOOKS_FUNCTION(role_in) {
  const std::string name = PG_GETARG_CSTRING(0);
  const Oid role = call([&] {
    List* parts = NIL;
    const bool plain = SplitIdentifierString(pstrdup(name.c_str()), '.', &parts) && list_length(parts) == 1;
    return plain ? get_role_oid(static_cast<char*>(linitial(parts)), true) : InvalidOid;
  });
  if (role == InvalidOid) {
    report(WARNING, "role " + name + " does not exist, so its confinement to tenants is not restored",
           "If you create it, call webhooks.grant_tenant before you give it any right.");
  }
  return ObjectIdGetDatum(role);
}

WEBHOOKS_FUNCTION(grants_changed) {
  if (!CALLED_AS_TRIGGER(fcinfo)) throw std::logic_error("_grants_changed is a trigger");
  call([&] { CacheInvalidateRelcache(reinterpret_cast<TriggerData*>(fcinfo->context)->tg_relation); });
  return PointerGetDatum(nullptr);
}

}  // namespace webhooks::pg
