#pragma once

// The clock by which events are ordered and deliveries fall due. It is the wall clock, except that it never
// goes back: after a step back it runs on at seven eighths of the speed, until the wall clock has caught up.

#include "pg/support/clock.h"

namespace webhooks::pg {

Micros current_time();

// What this clock showed at a past moment of the wall clock. If the wall clock has stepped back since, the
// answer errs towards later.
Micros own_time_of(Micros wall_time);

// When the backend's statement began.
Micros statement_time();

// The current time, but unique and rising across the cluster, so that it orders events.
Micros stamp();

// The clock is kept in shared memory, so a failover or a power loss resets it. This moves it on to a stored
// stamp, if that is at most an hour ahead.
void resume_clock_from(Micros stored);

// For the postmaster, once it has made the shared memory. The clock then goes on from where it stopped,
// before any publisher can connect.
void keep_clock_across_restarts();

}  // namespace webhooks::pg
