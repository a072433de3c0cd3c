#pragma once

// Ids start with their time, so that they enter an index at its right edge.

#include <string>
#include <string_view>

#include "core/time.h"

namespace webhooks {

// `prefix`, the time and at least 80 random bits.
std::string new_id(std::string_view prefix, Micros now);

// Follows from the event and the subscription alone, so a relay that is repeated gives the same id.
std::string delivery_id(Micros event_created_at, std::string_view tenant, std::string_view event_id,
                        std::string_view subscription_id);

}  // namespace webhooks
