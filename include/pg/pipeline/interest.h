#pragma once

#include "core/scheduling/subscription.h"
#include "pg/support/filter.h"

namespace webhooks::pg {

enum class WhyNot : std::uint8_t { kOtherType, kOtherChannel, kSubscribedLater, kFiltered, kUntestable };

// The one rule for who gets an event. It returns nothing if the subscription gets it, and otherwise the
// reason. Fan-out calls it, and so do replay, explain and the clean-up after an unsubscribe.
std::optional<WhyNot> why_not_for(const Interest& interest, std::string_view type,
                                  std::span<const std::string_view> channels, Micros due,
                                  FilterInput& payload);

}  // namespace webhooks::pg
