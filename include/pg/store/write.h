#pragma once

#include <cstdint>

namespace webhooks::pg {

// What came of changing a row.
enum class Write : std::uint8_t {
  kDone,
  kBusy,  // another transaction has locked it, or has changed it since our snapshot
  kGone,
};

}  // namespace webhooks::pg
