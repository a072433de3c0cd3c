#include "sender/retry_after.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>

#include "core/encoding.h"

namespace webhooks {

std::uint32_t retry_after_seconds(std::string_view value, std::int64_t unix_now, DateParser parse_date) {
  constexpr std::uint32_t kMost = std::numeric_limits<std::uint32_t>::max();
  value = trimmed(value);
  if (value.empty()) return 0;

  // The standard wants whole seconds, but many rate limiters print a floating-point number.
  if (value.find_first_not_of("0123456789.") == std::string_view::npos) {
    double seconds = kMost;  // stays so when the number is out of range
    const char* end = value.data() + value.size();
    if (std::from_chars(value.data(), end, seconds).ptr != end) return 0;
    return static_cast<std::uint32_t>(std::min<double>(std::ceil(seconds), kMost));
  }

  // Every HTTP date has a time of day. Date parsers are lenient, and would read "-20990101" too.
  if (value.find(':') == std::string_view::npos) return 0;
  const std::int64_t date = parse_date(std::string(value).c_str());
  return date > unix_now ? static_cast<std::uint32_t>(std::min<std::int64_t>(date - unix_now, kMost)) : 0;
}

}  // namespace webhooks
