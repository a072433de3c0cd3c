// A function knows nothing of the WHERE around it, so tenant_health would count every tenant's backlog to
// show one. This support function finds `tenant = value` and passes the value in. The condition stays, so
// the result cannot change.

#include "pg/guard.h"

namespace webhooks::pg {
namespace {

bool is_first_column(const Node* node, int relation) {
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

Node* narrowed(const FuncExpr* function, const FromExpr* from) {
  if (list_length(from->fromlist) != 1 || !IsA(linitial(from->fromlist), RangeTblRef)) return nullptr;
  Node* tenant = demanded(from->quals, linitial_node(RangeTblRef, from->fromlist)->rtindex);
  if (tenant == nullptr) return nullptr;
  auto* copy = static_cast<FuncExpr*>(copyObjectImpl(function));
  linitial(copy->args) = copyObjectImpl(tenant);
  return reinterpret_cast<Node*>(copy);
}

}  // namespace

WEBHOOKS_FUNCTION(tenant_filter) {
  const auto* request = reinterpret_cast<const SupportRequestSimplify*>(PG_GETARG_POINTER(0));
  if (!IsA(request, SupportRequestSimplify) || request->root == nullptr) PG_RETURN_POINTER(nullptr);
  PG_RETURN_POINTER(call([&] { return narrowed(request->fcall, request->root->parse->jointree); }));
}

}  // namespace webhooks::pg
