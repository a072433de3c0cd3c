#pragma once

// Which roles are confined to which tenants.

#include "pg/support/guard.h"

namespace webhooks::pg {

// A value of the SQL type _role_name. The OID follows the role through a rename. The name finds it again in
// another cluster, or after it was dropped and created anew.
struct RoleName {
  Oid oid;
  NameData name;

  // The role that this stands for now, or InvalidOid.
  [[nodiscard]] Oid resolve() const;
};

// What one role is granted, by itself or through the roles that it is a member of.
struct Grants {
  bool confined = false;
  bool any_one = false;  // whichever tenant webhooks.tenant names
  std::set<std::string, std::less<>> tenants;
};

// Valid until the next call. It throws if the table of grants cannot be understood.
const Grants& grants_of(Oid role);

// Whether `test` holds for the grants of every role that is behind the current statement.
template <class Test>
bool holds_for_caller(Test test) {
  const Oid role = GetOuterUserId();
  const Oid session = GetSessionUserId();
  // The session's role counts too, or SET ROLE to a group role would lift a confinement. So does a table's
  // owner while ANALYZE or REFRESH runs that owner's code in someone else's session.
  return test(grants_of(role)) && (session == role || test(grants_of(session))) &&
         (!InSecurityRestrictedOperation() || test(grants_of(GetUserId())));
}

bool caller_is_unconfined();

// Stores each grantee's present OID and name, if this database has the extension.
void refresh_grantees();

}  // namespace webhooks::pg
