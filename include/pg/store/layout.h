#pragma once

// What the library expects of a table that it reads and writes below the planner. Columns are found by name,
// so their order and any others that the table has do not matter.

#include "pg/support/guard.h"

namespace webhooks::pg {

struct Layout {
  struct Column {
    const char* name;
    Oid type;
  };

  const char* table;
  std::span<const Column> columns;    // the code refers to each by its index in this list
  const char* check = nullptr;        // a CHECK constraint without which the rows cannot be trusted
  const char* own_trigger = nullptr;  // one of the extension's, which the library's own writes never fire
};

inline constexpr std::size_t kMaxColumns = 16;  // of a layout

// Stands for an index's key that is an expression of this type.
constexpr int expression_of(Oid type) { return -static_cast<int>(type); }

// A B-tree index, ascending and in the "C" collation.
struct IndexLayout {
  const char* name;
  int key_count;
  std::array<int, 4> keys;  // places in the table's layout, or expression_of()
  bool partial = false;
};

// For each column of a layout, its number in the table.
using ColumnNumbers = std::array<AttrNumber, kMaxColumns>;

inline constexpr const char* kOutboxName = "outbox";

// Finds a table or an index of the extension. It uses ereport, so call it inside call().
Oid relation_named(const char* name);

// Each throws an Error that names the remedy, unless the relation is as its layout says.
ColumnNumbers check_table(Relation table, const Layout& layout);
void check_index(Relation index, const IndexLayout& layout, Relation table, const ColumnNumbers& numbers);

// Whether a write needs no more than a heap tuple and its index entries. If not, somebody has added a
// trigger, a rule, a constraint or a column, as pg_repack does while it runs.
bool is_plain(Relation table, const Layout& layout);

}  // namespace webhooks::pg
