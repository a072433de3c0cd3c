#pragma once

// Stores what the worker finds out about subscriptions and tenants.

#include "pg/pipeline/attempt.h"

namespace webhooks::pg {

void save_health(const Subscription& subscription);
// Those of an earlier worker. One that still stands shows again by itself.
void forget_faults();
void save_hold(const Tenant& tenant);

// Verification, and the operational events.
void save_consequences(const Attempt& attempt, bool died);
void notice(const char* type, std::string_view subscription_id, std::string_view delivery_id,
            std::string_view error, std::string_view reason = {});

}  // namespace webhooks::pg
