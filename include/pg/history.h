#pragma once

// What the recorder writes beside the queue.

#include "pg/attempt.h"
#include "pg/transaction.h"

namespace webhooks::pg {

// `state` is empty unless this ends the delivery.
void insert_history(Table& history, const Attempt& attempt, int attempts, std::string_view state);

void save_health(const Subscription& subscription);
void save_hold(const Tenant& tenant);

// Verification, and the operational events.
void save_consequences(const Attempt& attempt, bool died);

}  // namespace webhooks::pg
