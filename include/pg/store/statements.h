#pragma once

// Writes to a table that is not plain. They go through SQL, which fires triggers, fills in defaults and
// checks constraints. Each throws Error if a trigger or a rule skips the row, which would otherwise be lost.

#include "pg/store/layout.h"
#include "pg/support/datum.h"

namespace webhooks::pg {

void insert_by_sql(const Layout& layout, std::span<const Value> columns);

// The caller has locked the row.
void update_by_sql(const Layout& layout, ItemPointerData place, std::span<const Value> columns);
void delete_by_sql(const Layout& layout, ItemPointerData place);

}  // namespace webhooks::pg
