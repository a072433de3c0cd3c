#include "pg/pipeline/durability_wait.h"

#include "pg/shared/durability.h"
#include "pg/shared/eviction.h"
#include "pg/support/clock.h"

namespace webhooks::pg {

bool DurabilityWait::wait() {
  const XLogRecPtr end = flush_wal();
  const Micros deadline = steady_clock() + kSecond;
  while ((standby_lags_ = !standby_has(end)) && steady_clock() < deadline && !is_evicted(MyDatabaseId)) {
    dispatcher_.wait(kMillisecond);
    check_for_interrupts();
  }
  return !standby_lags_;
}

}  // namespace webhooks::pg
