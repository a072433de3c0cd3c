// A function knows nothing of the WHERE around it, so tenant_health would count every tenant's backlog to
// show one. This support function finds `tenant = value` and passes the value in. The condition stays, so
// the result cannot change.

#include "pg/support/guard.h"

namespace webhooks::pg {
namespace {

bool is_first_column(const Node* node, int relation) {
  if (IsA(node, RelabelType)) node = reinterpret_cast<Node*>(castNode(RelabelType, node)->arg);  // a COLLATE
  if (!IsA(node, Var)) return false;
  const auto* column = reinterpret_cast<const Var*>(node);
  return static_cast<int>(column->varno) == relation && column->varattno == 1 && column->varlevelsup == 0;
}

// The constant or parameter that the condition demands of the relation's first column, if any.
Node* demanded(Node* condition, int relation) {
  if (is_andclause(condition)) {
    const List* parts = castNode(BoolExpr, condition)->args;
    for (int i = 0; i < list_length(parts); ++i) {
      if (Node* value = demanded(static_cast<Node*>(list_nth(parts, i)), relation)) return value;
    }
  }
  if (!is_opclause(condition)) return nullptr;
  const auto* test = castNode(OpExpr, condition);
  if (test->opno != TextEqualOperator || !get_collation_isdeterministic(test->inputcollid)) return nullptr;
  Node* column = get_leftop(test);
  Node* value = get_rightop(test);
  if (!is_first_column(column, relation)) std::swap(column, value);
  return is_first_column(column, relation) && is_pseudo_constant_clause(value) && !contain_subplans(value)
             ? value
             : nullptr;
}

// The query's number for the function, if it reads this call alone and unnumbered, or else 0.
int sole_relation(const ::Query* query, const FuncExpr* function) {
  const List* from = query->jointree->fromlist;
  if (query->hasTargetSRFs || list_length(from) != 1 || !IsA(linitial(from), RangeTblRef)) return 0;
  const int relation = linitial_node(RangeTblRef, from)->rtindex;
  const RangeTblEntry* entry = rt_fetch(relation, query->rtable);
  if (list_length(entry->functions) != 1 || entry->funcordinality) return 0;
  const Node* called = linitial_node(RangeTblFunction, entry->functions)->funcexpr;
  return IsA(called, FuncExpr) && castNode(FuncExpr, called)->funcid == function->funcid ? relation : 0;
}

Node* narrowed(PlannerInfo* root, const FuncExpr* function) {
  const auto* named = static_cast<Node*>(linitial(function->args));
  if (!IsA(named, Const) || !castNode(Const, named)->constisnull) return nullptr;
  const int relation = sole_relation(root->parse, function);
  if (relation == 0) return nullptr;
  // The planner has not simplified the WHERE yet, and the executor takes no COLLATE or omitted argument.
  Node* tenant = demanded(eval_const_expressions(root, root->parse->jointree->quals), relation);
  if (tenant == nullptr) return nullptr;
  auto* copy = static_cast<FuncExpr*>(copyObjectImpl(function));
  linitial(copy->args) = copyObjectImpl(tenant);
  return reinterpret_cast<Node*>(copy);
}

}  // namespace

WEBHOOKS_FUNCTION(tenant_filter) {
  const auto* request = reinterpret_cast<const SupportRequestSimplify*>(PG_GETARG_POINTER(0));
  if (!IsA(request, SupportRequestSimplify) || request->root == nullptr) PG_RETURN_POINTER(nullptr);
  PG_RETURN_POINTER(call([&] { return narrowed(request->root, request->fcall); }));
}

}  // namespace webhooks::pg
