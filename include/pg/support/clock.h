#pragma once

#include <chrono>

#include "core/time.h"
#include "pg/support/postgres.h"

namespace webhooks::pg {

// The system's time of day, which may step either way. It is for times that others compare with their own
// clocks.
inline Micros wall_clock() { return GetCurrentTimestamp(); }

// For deadlines and durations. It never steps, and counts from an arbitrary moment.
inline Micros steady_clock() {
  using namespace std::chrono;
  return duration_cast<microseconds>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace webhooks::pg
