// A function knows nothing of the WHERE around it, so tenant_health would count every tenant's backlog to
// show one. This support function finds `tenant = value` and passes the value in. The condition stays, so
// the result cannot change.

#include "pg/functions/conditions.h"
#include "pg/support/guard.h"

namespace webhooks::pg {
namespace {

bool is_first_column(const Node* node, int relation) {
  if (!IsA(node, Var)) return false;
  const auto* column = reinterpret_cast<const Var*>(node);
  return static_cast<int>(column->varno) == relation && column->varattno == 1 && column->varlevelsup == 0;
}

// The function's index in the query's range table, if its FROM has only this call, without WITH ORDINALITY.
// Otherwise 0.
int sole_relation(const ::Query* query, const FuncExpr* function) {
  const List* from = query->jointree->fromlist;
  if (query->hasTargetSRFs || list_length(from) != 1 || !IsA(linitial(from), RangeTblRef)) return 0;
  const int relation = linitial_node(RangeTblRef, from)->rtindex;
  const RangeTblEntry* entry = rt_fetch(relation, query->rtable);
  if (list_length(entry->functions) != 1 || entry->funcordinality) return 0;
  Node* called = linitial_node(RangeTblFunction, entry->functions)->funcexpr;
  return IsA(called, FuncExpr) && castNode(FuncExpr, called)->funcid == function->funcid ? relation : 0;
}

Node* narrowed(PlannerInfo* root, const FuncExpr* function) {
  auto* named = static_cast<Node*>(linitial(function->args));
  if (!IsA(named, Const) || !castNode(Const, named)->constisnull) return nullptr;
  const int relation = sole_relation(root->parse, function);
  if (relation == 0) return nullptr;
  const Demand tenant = demand_in(root, root->parse->jointree->quals,
                                  [relation](Node* node) { return is_first_column(node, relation); });
  if (tenant.value == nullptr || tenant.any_of) return nullptr;
  auto* copy = static_cast<FuncExpr*>(copyObjectImpl(function));
  linitial(copy->args) = copyObjectImpl(tenant.value);
  return reinterpret_cast<Node*>(copy);
}

}  // namespace

WEBHOOKS_FUNCTION(tenant_filter) { return support_planner(fcinfo, narrowed); }

}  // namespace webhooks::pg
