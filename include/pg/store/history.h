#pragma once

#include "pg/pipeline/attempt.h"
#include "pg/store/table.h"

namespace webhooks::pg {

// `state` is empty unless this ends the delivery.
void insert_history(Table& history, const Attempt& attempt, int attempts, std::string_view state);

}  // namespace webhooks::pg
