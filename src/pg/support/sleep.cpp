#include "pg/support/sleep.h"

#include "pg/support/guard.h"

namespace webhooks::pg {

void nap(Micros timeout) { wait_for_socket(PGINVALID_SOCKET, false, timeout); }

void wait_for_socket(int socket, bool writing, Micros timeout) {
  call([&] {
    const int events = WL_LATCH_SET | WL_EXIT_ON_PM_DEATH | WL_TIMEOUT |
                       (socket >= 0 ? WL_SOCKET_READABLE : 0) | (writing ? WL_SOCKET_WRITEABLE : 0);
    WaitLatchOrSocket(MyLatch, events, socket, std::max<Micros>(timeout / kMillisecond, 1),
                      PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
  });
}

}  // namespace webhooks::pg
