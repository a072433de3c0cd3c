#pragma once

#include "pg/pipeline/dispatcher.h"

namespace webhooks::pg {

// Waits until commits are durable. Nothing may be sent because of a commit that a crash or a failover could
// still undo.
class DurabilityWait {
 public:
  explicit DurabilityWait(Dispatcher& dispatcher) : dispatcher_(dispatcher) {}

  // Flushes every commit so far, and waits up to a second for the synchronous standby to have them. False if
  // it has not.
  bool wait();
  [[nodiscard]] bool standby_lags() const { return standby_lags_; }

 private:
  Dispatcher& dispatcher_;
  bool standby_lags_ = false;
};

}  // namespace webhooks::pg
