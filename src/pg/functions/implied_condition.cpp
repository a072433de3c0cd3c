// The large tables store keys where the views show ids, and the planner cannot turn a condition on an id into
// one on a key. So a view says _implies(id, condition), and this support function replaces that call: by the
// condition with the id's value in its right side if the query fixes the id, and otherwise by true. The
// query's own condition stays, so the result cannot change.

#include "pg/functions/conditions.h"
#include "pg/support/guard.h"

namespace webhooks::pg {

namespace {

struct Substitution {
  Node* source;
  Demand demand;
  bool complete = true;
};

bool is_array_of(Node* node, Node* element) {
  if (!IsA(node, ArrayExpr)) return false;
  const List* elements = castNode(ArrayExpr, node)->elements;
  return list_length(elements) == 1 && equal(bare(static_cast<Node*>(linitial(elements))), element);
}

// Puts the query's value in place of the source. For `source = ANY (array)` there is no single value, so the
// array can replace only ARRAY[source].
Node* substitute(Node* node, void* context) {
  auto& substitution = *static_cast<Substitution*>(context);
  if (node == nullptr) return nullptr;
  const auto& [value, any_of] = substitution.demand;
  const bool is_source = equal(node, substitution.source);
  if (any_of ? is_array_of(node, substitution.source) : is_source)
    return static_cast<Node*>(copyObjectImpl(value));
  substitution.complete &= !is_source;
#if PG_VERSION_NUM >= 160000
  return expression_tree_mutator(node, substitute, context);
#else
  return expression_tree_mutator(
      node, reinterpret_cast<Node* (*)()>(reinterpret_cast<void (*)()>(substitute)), context);
#endif
}

// The comparison for the values of `source` that `demands` allows, or null if it allows any.
Node* implied(PlannerInfo* root, Node* demands, Node* source, Node* comparison) {
  if (is_andclause(demands) || is_orclause(demands)) {
    const List* parts = castNode(BoolExpr, demands)->args;
    List* found = NIL;
    for (int i = 0; i < list_length(parts); ++i) {
      Node* part = implied(root, static_cast<Node*>(list_nth(parts, i)), source, comparison);
      if (part == nullptr && is_orclause(demands)) return nullptr;
      if (part != nullptr) found = lappend(found, part);
    }
    if (found == NIL) return nullptr;
    return reinterpret_cast<Node*>(makeBoolExpr(castNode(BoolExpr, demands)->boolop, found, -1));
  }
  Substitution substitution{source,
                            demand_in(root, demands, [source](Node* node) { return equal(node, source); })};
  if (substitution.demand.value == nullptr) return nullptr;
  auto* copy = static_cast<Node*>(copyObjectImpl(comparison));
  List* sides = is_opclause(copy) ? castNode(OpExpr, copy)->args : castNode(ScalarArrayOpExpr, copy)->args;
  llast(sides) = substitute(static_cast<Node*>(llast(sides)), &substitution);
  return substitution.complete ? copy : nullptr;
}

// Adds to `bounds` each ANDed comparison of `from` with a fixed value, as a comparison of `to`.
List* copy_bounds(PlannerInfo* root, Node* condition, Node* from, Node* to, List* bounds) {
  if (is_andclause(condition)) {
    const List* parts = castNode(BoolExpr, condition)->args;
    for (int i = 0; i < list_length(parts); ++i)
      bounds = copy_bounds(root, static_cast<Node*>(list_nth(parts, i)), from, to, bounds);
  }
  if (!is_opclause(condition) || list_length(castNode(OpExpr, condition)->args) != 2) return bounds;
  const List* operands = castNode(OpExpr, condition)->args;
  for (const int side : {0, 1}) {
    if (!equal(list_nth(operands, side), from)) continue;
    Node* value = eval_const_expressions(root, static_cast<Node*>(list_nth(operands, 1 - side)));
    const RegProcedure estimator = get_oprrest(castNode(OpExpr, condition)->opno);
    const bool is_bound = estimator == F_SCALARLTSEL || estimator == F_SCALARLESEL ||
                          estimator == F_SCALARGTSEL || estimator == F_SCALARGESEL;
    // The copy is also evaluated on other tenants' events, so its operator must be leakproof.
    if (!is_bound || !get_func_leakproof(get_opcode(castNode(OpExpr, condition)->opno)) ||
        !is_pseudo_constant_clause(value) || contain_subplans(value)) {
      continue;
    }
    auto* bound = static_cast<OpExpr*>(copyObjectImpl(condition));
    lfirst(list_nth_cell(bound->args, side)) = copyObjectImpl(to);
    bounds = lappend(bounds, eval_const_expressions(root, reinterpret_cast<Node*>(bound)));
  }
  return bounds;
}

}  // namespace

// The planner carries an equality across a join, but not a bound. Without this, a page of old deliveries
// would read every newer event first.
WEBHOOKS_FUNCTION(shared_bounds) {
  return support_planner(fcinfo, [](PlannerInfo* root, const FuncExpr* function) {
    List* bounds =
        copy_bounds(root, root->parse->jointree->quals, static_cast<Node*>(linitial(function->args)),
                    static_cast<Node*>(lsecond(function->args)), NIL);
    return reinterpret_cast<Node*>(make_ands_explicit(bounds));
  });
}

WEBHOOKS_FUNCTION(implied_condition) {
  return support_planner(fcinfo, [](PlannerInfo* root, const FuncExpr* function) {
    Node* source = bare(static_cast<Node*>(linitial(function->args)));
    auto* comparison = static_cast<Node*>(lsecond(function->args));
    // Calls may be nested, and the inner one may have come to nothing.
    const bool compares = is_opclause(comparison) || IsA(comparison, ScalarArrayOpExpr);
    Node* condition = compares ? implied(root, root->parse->jointree->quals, source, comparison) : nullptr;
    return condition != nullptr ? eval_const_expressions(root, condition) : makeBoolConst(true, false);
  });
}

}  // namespace webhooks::pg
