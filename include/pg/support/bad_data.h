#pragma once

#include "pg/support/guard.h"

namespace webhooks::pg {

// Calls into the server, and returns nothing if it refuses the data. No rollback follows, so `work` must hold
// nothing but memory.
template <class Work>
auto unless_bad_data(Work work) -> std::optional<decltype(work())> {
  try {
    return call(work);
  } catch (const Error& error) {
    const int kind = ERRCODE_TO_CATEGORY(error.sqlstate());
    if (kind != ERRCODE_DATA_EXCEPTION && kind != ERRCODE_PROGRAM_LIMIT_EXCEEDED &&
        kind != ERRCODE_FEATURE_NOT_SUPPORTED && error.sqlstate() != ERRCODE_SYNTAX_ERROR) {
      throw;
    }
    FreeErrorData(error.original());
    return std::nullopt;
  }
}

}  // namespace webhooks::pg
