#include "pg/store/statements.h"

#include "pg/support/query.h"

namespace webhooks::pg {

namespace {

std::string table_of(const Layout& layout) { return std::string("webhooks.") + layout.table; }

// "(id, type) <between> ($1, $2)"
std::string assignment(const Layout& layout, const char* between) {
  std::string names;
  std::string parameters;
  for (std::size_t i = 0; i < layout.columns.size(); ++i) {
    names.append(i == 0 ? "(" : ", ").append(layout.columns[i].name);
    parameters.append(i == 0 ? "($" : ", $").append(std::to_string(i + 1));
  }
  return names + ") " + between + " " + parameters + ")";
}

void write_row(const Layout& layout, const std::string& command, std::span<const Value> columns,
               const ItemPointerData* place) {
  static auto* const planned = new std::map<std::string, Query>;
  std::string sql = command;
  std::vector<Value> arguments;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    arguments.push_back({layout.columns[i].type, columns[i].datum, columns[i].null});
  }
  if (place != nullptr) {
    arguments.push_back({TIDOID, PointerGetDatum(place)});
    sql += " WHERE ctid = $" + std::to_string(arguments.size());
  }
  const auto [entry, is_new] = planned->try_emplace(sql + " RETURNING true", "");
  if (is_new) entry->second = Query(entry->first.c_str());

  bool written = false;
  entry->second.execute(arguments, [&](Row& /*row*/) { written = true; });
  if (!written) {
    throw Error(ERRCODE_TRIGGERED_ACTION_EXCEPTION,
                "a trigger or rule on " + table_of(layout) + " skips rows",
                "Drop it, or make it return the row.");
  }
}

}  // namespace

void insert_by_sql(const Layout& layout, std::span<const Value> columns) {
  write_row(layout, "INSERT INTO " + table_of(layout) + assignment(layout, "VALUES"), columns, nullptr);
}

void update_by_sql(const Layout& layout, ItemPointerData place, std::span<const Value> columns) {
  write_row(layout, "UPDATE ONLY " + table_of(layout) + " SET " + assignment(layout, "="), columns, &place);
}

void delete_by_sql(const Layout& layout, ItemPointerData place) {
  write_row(layout, "DELETE FROM ONLY " + table_of(layout), {}, &place);
}

}  // namespace webhooks::pg
