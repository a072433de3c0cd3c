#pragma once

#include <string_view>

namespace webhooks {

inline constexpr std::size_t kMaxText = 255;
inline constexpr std::string_view kReservedPrefix = "webhooks.";

// Each throws Refusal.
void check_text(std::string_view name, std::string_view value);
void check_type(std::string_view type);
void check_pattern(std::string_view pattern);

// Gives `visit` each prefix under which a wildcard matches the type: "" for *, "invoice." for invoice.*.
template <class Visit>
void for_each_prefix(std::string_view type, Visit visit) {
  std::size_t length = 0;
  do {
    visit(type.substr(0, length));
    length = type.find('.', length) + 1;
  } while (length != 0);
}

bool pattern_matches(std::string_view pattern, std::string_view type);

}  // namespace webhooks
