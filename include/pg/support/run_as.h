#pragma once

#include "pg/support/guard.h"

namespace webhooks::pg {

// Runs `work` with another role's rights, as a SECURITY DEFINER function would. `work` must run no code
// that the caller can choose. If it throws, the rollback restores the caller.
template <class Work>
void run_as(Oid role, Work work) {
  Oid caller = InvalidOid;
  int context = 0;
  GetUserIdAndSecContext(&caller, &context);
  SetUserIdAndSecContext(role, context | SECURITY_LOCAL_USERID_CHANGE);
  work();
  SetUserIdAndSecContext(caller, context);
}

}  // namespace webhooks::pg
