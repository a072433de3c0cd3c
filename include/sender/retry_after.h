#pragma once

#include <cstdint>
#include <string_view>

namespace webhooks {

// Unix seconds, or a negative number for text that is not a date.
using DateParser = std::int64_t (*)(const char* text);

// The seconds that a Retry-After value asks for, rounded up and saturating; 0 when it is invalid or past.
std::uint32_t retry_after_seconds(std::string_view value, std::int64_t unix_now, DateParser parse_date);

}  // namespace webhooks
