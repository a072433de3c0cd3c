#pragma once

// The clock by which events are ordered and deliveries fall due. It is the wall clock, except that it never
// goes back: after a step back it runs on at seven eighths of the speed, until the wall clock has caught up.

#include "pg/support/clock.h"

namespace webhooks::pg {

Micros current_time();

// When the backend's statement began.
Micros statement_time();

// The current time, but unique and rising across the cluster, so that it orders events.
Micros stamp();

// Shared memory forgets the time in a restart. This goes on from a stored stamp, if that is a little ahead.
void resume_clock_from(Micros stored);

}  // namespace webhooks::pg
