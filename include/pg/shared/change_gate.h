#pragma once

// The worker signs nothing while it has a change to read, so an unbroken stream of changes would stop all
// delivery. When it cannot catch up, it makes their commits wait for a few milliseconds.

#include "core/time.h"

namespace webhooks::pg {

// For a backend that is about to commit a change.
void pass_change_gate();

class ChangeGate {
 public:
  // Returns when it must be called again.
  Micros tend(bool behind, Micros now);

 private:
  Micros behind_since_ = kNever;
  Micros opens_at_ = kNever;  // while it is closed
};

}  // namespace webhooks::pg
