#pragma once

#include <vector>

#include "core/attempt.h"

namespace webhooks::pg {

// What the dispatcher has for the recorder. The dispatcher runs between the rows of any batch, so it only
// ever appends here, and the recorder moves everything out before it starts on a batch.
struct Results {
  std::vector<AttemptPtr> attempts;
  std::vector<SubscriptionPtr> changed_health;
  bool awaited = false;        // the next delivery of an ordering key waits for one of them to be recorded
  std::size_t unrecorded = 0;  // these attempts, and those that the recorder has taken but not stored

  // Sending stops while results cannot be recorded, which bounds both memory and the repeats after a crash.
  static constexpr std::size_t kMostUnrecorded = 4096;
  [[nodiscard]] bool is_full() const { return unrecorded >= kMostUnrecorded; }
};

}  // namespace webhooks::pg
