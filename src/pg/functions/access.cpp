// Decides which tenants a caller may use.

#include "pg/functions/access.h"

#include "pg/store/grants.h"
#include "pg/store/outbox_checks.h"
#include "pg/support/datum.h"
#include "pg/support/settings.h"
#include "pg/support/value_error.h"

extern "C" {
#include <replication/logicalworker.h>
}

namespace webhooks::pg {

namespace {

bool granted(std::string_view tenant) {
  return holds_for_caller([&](const Grants& grants) {
    if (!grants.confined) return true;
    if (grants.any_one) return settings.tenant[0] != '\0' && tenant != kSystemTenant;
    return grants.tenants.contains(tenant);
  });
}

bool narrowed() { return settings.tenant[0] != '\0'; }

bool narrowed_away_from(std::string_view tenant) { return narrowed() && tenant != settings.tenant; }

[[noreturn]] void refuse(const std::string& message, const char* hint) {
  throw Error(ERRCODE_INSUFFICIENT_PRIVILEGE, message, hint);
}

void require_global() {
  if (!caller_is_unconfined()) {
    refuse("permission denied: this concerns all tenants, and the role is confined to some",
           "Use a role that webhooks.grant_tenant has not confined.");
  }
  if (narrowed()) {
    refuse("permission denied: this concerns all tenants, and webhooks.tenant names one",
           "Run RESET webhooks.tenant first.");
  }
}

// Reads a role's name as SQL writes it. The role need not exist.
RoleName* parse_role(const char* text) {
  return call([&] {
    List* parts = NIL;
    const bool plain = SplitIdentifierString(pstrdup(text), '.', &parts) && list_length(parts) == 1;
    auto* role = static_cast<RoleName*>(palloc0(sizeof(RoleName)));
    const char* name = plain ? static_cast<char*>(linitial(parts)) : text;
    std::memcpy(NameStr(role->name), name,
                pg_mbcliplen(name, static_cast<int>(std::strlen(name)), NAMEDATALEN - 1));
    role->oid = get_role_oid(NameStr(role->name), true);
    return role;
  });
}

}  // namespace

bool may_copy_rows() {
  // superuser() alone is not enough, because capture and SECURITY DEFINER functions run with a superuser's
  // rights whoever calls them.
  const Oid caller = calling_role();
  return call([&] { return superuser() && (superuser_arg(caller) || IsLogicalWorker()); });
}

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
  if (PG_ARGISNULL(0)) return BoolGetDatum(!narrowed() && caller_is_unconfined());
  const auto tenant = text_at(fcinfo, 0);
  return BoolGetDatum(!narrowed_away_from(tenant) && granted(tenant));
}

WEBHOOKS_FUNCTION(require_tenant) {
  if (PG_ARGISNULL(0)) {
    require_global();
  } else {
    checking({"tenant"}, [&] { require_tenant(text_at(fcinfo, 0)); });
  }
  PG_RETURN_VOID();
}

WEBHOOKS_FUNCTION(require_global) {
  require_global();
  PG_RETURN_VOID();
}

WEBHOOKS_FUNCTION(unconfined) { return BoolGetDatum(caller_is_unconfined()); }

WEBHOOKS_FUNCTION(caller) {
  const Oid role = calling_role();
  return to_value(std::string_view(call([&] { return GetUserNameFromId(role, false); }))).datum;
}

WEBHOOKS_FUNCTION(in_logical_worker) { return BoolGetDatum(IsLogicalWorker()); }

static_assert(sizeof(RoleName) == 68, "the INTERNALLENGTH of the type _role_name");

WEBHOOKS_FUNCTION(role_name_in) { return PointerGetDatum(parse_role(PG_GETARG_CSTRING(0))); }

WEBHOOKS_FUNCTION(role_name_out) {
  const auto* role = reinterpret_cast<const RoleName*>(PG_GETARG_POINTER(0));
  return CStringGetDatum(call([&] {
    const char* present = GetUserNameFromId(role->oid, true);
    return pstrdup(quote_identifier(present != nullptr ? present : NameStr(role->name)));
  }));
}

// The input function of version 0.1.0's type, which is in use until ALTER EXTENSION UPDATE.
WEBHOOKS_FUNCTION(role_in) { return ObjectIdGetDatum(parse_role(PG_GETARG_CSTRING(0))->oid); }

WEBHOOKS_FUNCTION(grants_changed) {
  if (!CALLED_AS_TRIGGER(fcinfo)) throw std::logic_error("_grants_changed is a trigger");
  call([&] { CacheInvalidateRelcache(reinterpret_cast<TriggerData*>(fcinfo->context)->tg_relation); });
  return PointerGetDatum(nullptr);
}

}  // namespace webhooks::pg
