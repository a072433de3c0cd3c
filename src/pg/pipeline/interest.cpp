#include "pg/pipeline/interest.h"

#include "core/event_type.h"

namespace webhooks::pg {

std::optional<WhyNot> why_not_for(const Interest& interest, std::string_view type,
                                  std::span<const std::string_view> channels, Micros due,
                                  FilterInput& payload) {
  const auto takes_type = [&](const std::string& pattern) { return pattern_matches(pattern, type); };
  if (std::ranges::none_of(interest.event_types, takes_type)) return WhyNot::kOtherType;
  const auto takes_channel = [&](std::string_view channel) {
    return std::binary_search(interest.channels.begin(), interest.channels.end(), channel);
  };
  if (!interest.channels.empty() && std::ranges::none_of(channels, takes_channel))
    return WhyNot::kOtherChannel;
  if (due < interest.gets_from) return WhyNot::kSubscribedLater;
  if (interest.filter.empty()) return std::nullopt;
  const std::optional<bool> matches = payload.matches(interest.filter);
  if (!matches) return WhyNot::kUntestable;
  return *matches ? std::nullopt : std::optional(WhyNot::kFiltered);
}

}  // namespace webhooks::pg
