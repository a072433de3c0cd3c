// The planner keeps ORDER BY ... LIMIT outside a security_barrier view, and so reads and sorts all of a
// subscription's history to show its latest 50 deliveries. This support function of _sees runs just as
// such a view is about to be planned, and repeats the two clauses inside it. That is safe: the view's
// filter still comes first, and the outer query still sorts and limits what it gets.

#include "pg/functions/conditions.h"
#include "pg/support/guard.h"

namespace webhooks::pg {
namespace {

// Whether each row that the query reads is a row of its result.
bool keeps_rows(const ::Query* query) {
  return query->commandType == CMD_SELECT && !query->hasAggs && !query->hasWindowFuncs &&
         !query->hasTargetSRFs && query->groupClause == NIL && query->groupingSets == NIL &&
         query->havingQual == nullptr && query->distinctClause == NIL && query->setOperations == nullptr &&
         query->rowMarks == NIL;
}

// The barrier view that `root` is about to plan, if its parent reads nothing else and filters nothing more.
const RelOptInfo* sole_view(const PlannerInfo* root) {
  const PlannerInfo* parent = root->parent_root;
  int index = 0;
  // Subqueries in expressions and CTEs are planned before the parent has relations.
  if (parent == nullptr || parent->simple_rel_array == nullptr || root->simple_rel_array != nullptr ||
      !bms_get_singleton_member(parent->all_baserels, &index)) {
    return nullptr;
  }
  const RelOptInfo* view = parent->simple_rel_array[index];
  const RangeTblEntry* entry = parent->simple_rte_array[index];
  const bool fits = entry->rtekind == RTE_SUBQUERY && entry->security_barrier && !entry->inh &&
                    view->subroot == nullptr && view->baserestrictinfo == NIL && view->joininfo == NIL;
  return fits ? view : nullptr;
}

std::optional<int64> constant_count(const Node* node) {
  if (node == nullptr || !IsA(node, Const)) return std::nullopt;
  const auto* constant = reinterpret_cast<const Const*>(node);
  const int64 count = DatumGetInt64(constant->constvalue);
  return constant->constisnull || count < 0 || count > PG_INT32_MAX ? std::nullopt : std::optional(count);
}

// LIMIT plus OFFSET.
std::optional<int64> rows_wanted(const ::Query* query) {
  const auto limit = constant_count(query->limitCount);
  const auto offset = query->limitOffset == nullptr ? 0 : constant_count(query->limitOffset);
  if (!limit || !offset || query->limitOption == LIMIT_OPTION_WITH_TIES) return std::nullopt;
  return *limit + *offset;
}

// The view's column that an ORDER BY item names, or null for an expression.
TargetEntry* sorted_column(SortGroupClause* item, const ::Query* outer, const RelOptInfo* view,
                           const ::Query* inner) {
  const Node* key = get_sortgroupclause_expr(item, outer->targetList);
  if (!IsA(key, Var)) return nullptr;
  const auto* column = reinterpret_cast<const Var*>(key);
  if (static_cast<Index>(column->varno) != view->relid || column->varlevelsup != 0) return nullptr;
  return get_tle_by_resno(inner->targetList, column->varattno);
}

void push_down(const PlannerInfo* root) {
  const RelOptInfo* view = sole_view(root);
  if (view == nullptr) return;
  const ::Query* outer = root->parent_root->parse;
  ::Query* inner = root->parse;
  const auto rows = rows_wanted(outer);
  if (!rows || outer->sortClause == NIL || !keeps_rows(outer) || !keeps_rows(inner) ||
      inner->sortClause != NIL || inner->limitCount != nullptr || inner->limitOffset != nullptr) {
    return;
  }

  List* order = NIL;
  for (int i = 0; i < list_length(outer->sortClause); ++i) {
    auto* item = static_cast<SortGroupClause*>(copyObjectImpl(list_nth(outer->sortClause, i)));
    TargetEntry* column = sorted_column(item, outer, view, inner);
    if (column == nullptr) return;
    item->tleSortGroupRef = assignSortGroupRef(column, inner->targetList);
    order = lappend(order, item);
  }
  inner->sortClause = order;
  inner->limitOption = LIMIT_OPTION_COUNT;
  inner->limitCount = reinterpret_cast<Node*>(
      makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(*rows), false, FLOAT8PASSBYVAL));
}

}  // namespace

WEBHOOKS_FUNCTION(top_n) {
  return support_planner(fcinfo, [](PlannerInfo* root, const FuncExpr* /*function*/) -> Node* {
    push_down(root);
    return nullptr;
  });
}

}  // namespace webhooks::pg
