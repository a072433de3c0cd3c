#pragma once

// What a query's WHERE demands of an expression, for the planner support functions.

#include "pg/support/postgres.h"

namespace webhooks::pg {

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
