#pragma once

// Each of these waits ends early when the latch is set, and serves interrupts.

#include "core/time.h"

namespace webhooks::pg {

void nap(Micros timeout);
// Until the socket is readable, or writable if that is wanted.
void wait_for_socket(int socket, bool writing, Micros timeout);

}  // namespace webhooks::pg
