#pragma once

#include "pg/support/postgres.h"

namespace webhooks::pg {

// The extension's row in pg_extension.
struct Installation {
  Oid oid = InvalidOid;  // invalid when it is not installed
  std::string version;

  static Installation read();  // needs a transaction
  bool operator==(const Installation&) const = default;
};

}  // namespace webhooks::pg
