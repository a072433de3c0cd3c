// The planner multiplies a table's pages by the rows that a page held at the last vacuum. Our tables are
// often empty at that moment, and then any later backlog counts as one row until the next ANALYZE. A view
// that joins two such tables would read all of one for each row of the other.

#include "pg/store/estimates.h"

#include "pg/support/postgres.h"

extern "C" {
#include <optimizer/plancat.h>
}

namespace webhooks::pg {

namespace {

constexpr double kRowsPerPage = 20;  // a guess that is too high costs little

get_relation_info_hook_type previous_hook = nullptr;

void on_relation(PlannerInfo* root, Oid table, bool inherited, RelOptInfo* relation) {
  if (previous_hook != nullptr) previous_hook(root, table, inherited, relation);
  if (relation->tuples >= relation->pages ||
      get_rel_namespace(table) != get_namespace_oid("webhooks", true)) {
    return;
  }
  relation->tuples = relation->pages * kRowsPerPage;
  for (int i = 0; i < list_length(relation->indexlist); ++i) {
    auto* index = static_cast<IndexOptInfo*>(list_nth(relation->indexlist, i));
    if (index->indpred == NIL) index->tuples = relation->tuples;
  }
}

}  // namespace

void install_estimate_hook() { previous_hook = std::exchange(get_relation_info_hook, on_relation); }

}  // namespace webhooks::pg
