#include "sender/retry_after.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <string>

#include "core/encoding.h"

namespace webhooks {

std::uint32_t retry_after_seconds(std::string_view value, std::int64_t unix_now, DateParser parse_date) {
  constexpr std::uint32_t kMost = std::numeric_limits<std::uint32_t>::max();
  value = trimmed(value);
  if (value.empty()) return 0;

  std::uint32_t seconds = 0;
  const char* end = value.data() + value.size();
  const auto parsed = std::from_chars(value.data(), end, seconds);
  if (parsed.ptr == end) return parsed.ec == std::errc() ? seconds : kMost;

  // Every HTTP date has a time of day. Date parsers are lenient, and would read "-20990101" too.
  if (value.find(':') == std::string_view::npos) return 0;
  const std::int64_t date = parse_date(std::string(value).c_str());
  return date > unix_now ? static_cast<std::uint32_t>(std::min<std::int64_t>(date - unix_now, kMost)) : 0;
}

}  // namespace webhooks
