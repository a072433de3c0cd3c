#pragma once

#include <cstdint>
#include <limits>

namespace webhooks {

// Microseconds. An instant counts from 2000-01-01 UTC, so it is also a timestamptz.
using Micros = std::int64_t;

inline constexpr Micros kMillisecond = 1000;
inline constexpr Micros kSecond = 1000 * kMillisecond;
inline constexpr Micros kMinute = 60 * kSecond;
inline constexpr Micros kHour = 60 * kMinute;
inline constexpr Micros kDay = 24 * kHour;
inline constexpr Micros kLongAgo = std::numeric_limits<Micros>::min();
inline constexpr Micros kNever = std::numeric_limits<Micros>::max();

constexpr std::int64_t unix_seconds(Micros instant) { return (instant + 10957 * kDay) / kSecond; }

}  // namespace webhooks
