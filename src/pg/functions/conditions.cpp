#include "pg/functions/conditions.h"

#include "pg/support/guard.h"

namespace webhooks::pg {

Node* bare(Node* node) {
  while (IsA(node, RelabelType)) node = reinterpret_cast<Node*>(castNode(RelabelType, node)->arg);
  return node;
}

Demand demand_in(PlannerInfo* root, Node* condition, const std::function<bool(Node*)>& is_expression) {
  if (condition == nullptr) return {};
  if (is_andclause(condition)) {
    const List* parts = castNode(BoolExpr, condition)->args;
    for (int i = 0; i < list_length(parts); ++i) {
      const Demand demand = demand_in(root, static_cast<Node*>(list_nth(parts, i)), is_expression);
      if (demand.value != nullptr) return demand;
    }
  }
  const bool any_of = IsA(condition, ScalarArrayOpExpr) && castNode(ScalarArrayOpExpr, condition)->useOr;
  if (!any_of && !is_opclause(condition)) return {};
  const auto [test, collation, operands] = [&] {
    const auto parts = [](const auto* node) { return std::tuple(node->opno, node->inputcollid, node->args); };
    return any_of ? parts(castNode(ScalarArrayOpExpr, condition)) : parts(castNode(OpExpr, condition));
  }();
  if (test != TextEqualOperator || !get_collation_isdeterministic(collation)) return {};

  // The planner has not simplified the WHERE yet, and the executor takes no COLLATE or omitted argument.
  Node* expression = eval_const_expressions(root, static_cast<Node*>(linitial(operands)));
  Node* value = eval_const_expressions(root, static_cast<Node*>(lsecond(operands)));
  if (!any_of && !is_expression(bare(expression))) std::swap(expression, value);
  const bool fixed = is_pseudo_constant_clause(value) && !contain_subplans(value);
  return fixed && is_expression(bare(expression)) ? Demand{value, any_of} : Demand{};
}

Datum support_planner(FunctionCallInfo fcinfo, Node* (*simplify)(PlannerInfo*, const FuncExpr*)) {
  const auto* request = reinterpret_cast<const SupportRequestSimplify*>(PG_GETARG_POINTER(0));
  if (!IsA(request, SupportRequestSimplify) || request->root == nullptr) PG_RETURN_POINTER(nullptr);
  PG_RETURN_POINTER(call([&] { return simplify(request->root, request->fcall); }));
}

}  // namespace webhooks::pg
