#pragma once

// Which roles are confined to which tenants.

#include <algorithm>
#include <vector>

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

// ANALYZE, REFRESH and the like run the code of a table's owner in someone else's session. Once that code is
// inside a definer function, the server no longer tells whose it is. So the hooks that precede every function
// call and statement note the current role.
void note_current_role();
// The roles that the maintenance under way has run as, ending with the current one. Otherwise it is empty.
const std::vector<Oid>& maintained_roles();

// Whether `test` holds for the grants of every role that is behind the current statement.
template <class Test>
bool holds_for_caller(Test test) {
  const Oid role = GetOuterUserId();
  const Oid session = GetSessionUserId();
  // The session's role counts too, or SET ROLE to a group role would lift a confinement.
  return test(grants_of(role)) && (session == role || test(grants_of(session))) &&
         std::ranges::all_of(maintained_roles(), [&](Oid owner) { return test(grants_of(owner)); });
}

bool caller_is_unconfined();

// The role that current_user names outside any definer function.
Oid calling_role();

// Stores each grantee's present OID and name, if this database has the extension.
void refresh_grantees();

}  // namespace webhooks::pg
