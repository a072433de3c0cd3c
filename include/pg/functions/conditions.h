#pragma once

// What the planner support functions share, such as finding what a query's WHERE demands of an expression.

#include "pg/support/postgres.h"

namespace webhooks::pg {

// The body of a support function. `simplify` returns what is to replace the call, or null to leave it.
Datum support_planner(FunctionCallInfo fcinfo,
                      Node* (*simplify)(PlannerInfo* root, const FuncExpr* function));

struct Demand {
  Node* value = nullptr;  // a constant or a parameter; null if nothing is demanded
  bool any_of = false;    // it is an array, of which the expression must equal one element
};

// The node without any COLLATE or binary cast around it.
Node* bare(Node* node);

// Looks for `expression = value` or `expression = ANY (value)`, on text, among the ANDed parts of a condition
// of the query being planned. It may ereport, so its callers must own nothing with a destructor.
Demand demand_in(PlannerInfo* root, Node* condition, const std::function<bool(Node*)>& is_expression);

}  // namespace webhooks::pg
