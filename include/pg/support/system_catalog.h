#pragma once

#include "pg/support/postgres.h"

namespace webhooks::pg {

// Finds a row of a system catalog by an OID, for catalogs or rows that the server's caches do not have.
struct CatalogLookup {
  Oid catalog;
  Oid index;
  AttrNumber key_column;
  Snapshot snapshot = nullptr;  // null for the usual one of catalogs

  // The OID in `column` of the first row with that key, or InvalidOid. Throws Error.
  [[nodiscard]] Oid read(Oid key, AttrNumber column) const;
};

}  // namespace webhooks::pg
