#include "pg/shared/durability.h"

#include "pg/support/guard.h"

namespace webhooks::pg {

XLogRecPtr flush_wal() {
  return call([] {
    XLogRecPtr end = GetXLogInsertRecPtr();
    // After a record that fills its page this points past the next page's header, which cannot be flushed
    // yet.
    if (XLogSegmentOffset(end, wal_segment_size) == SizeOfXLogLongPHD) {
      end -= SizeOfXLogLongPHD;
    } else if (end % XLOG_BLCKSZ == SizeOfXLogShortPHD) {
      end -= SizeOfXLogShortPHD;
    }
    XLogFlush(end);
    return end;
  });
}

bool has_synchronous_standby() {
  return max_wal_senders > 0 && SyncRepStandbyNames != nullptr && SyncRepStandbyNames[0] != '\0';
}

bool standby_has(XLogRecPtr end) {
  if (!has_synchronous_standby()) return true;
  return call([&] {
    LWLockAcquire(SyncRepLock, LW_SHARED);
    const bool has = WalSndCtl->lsn[SYNC_REP_WAIT_FLUSH] >= end;
    LWLockRelease(SyncRepLock);
    return has;
  });
}

}  // namespace webhooks::pg
