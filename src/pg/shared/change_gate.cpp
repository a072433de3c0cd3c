#include "pg/shared/change_gate.h"

#include "pg/support/guard.h"

namespace webhooks::pg {

namespace {

// The worker closes the gate once it has been behind for this long, and keeps it closed for as long after it
// has caught up. So changes and delivery each get a share of the time.
constexpr Micros kShare = 10 * kMillisecond;
constexpr Micros kLongestClosed = 100 * kMillisecond;

// The gate is a session-level advisory lock, so it outlasts the worker's rollbacks. Users cannot take it,
// because SQL can name only advisory locks whose last field is 1 or 2.
LOCKTAG gate_tag() {
  LOCKTAG tag;
  SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, 0x7768);
  return tag;
}

}  // namespace

void pass_change_gate() {
  const LOCKTAG tag = gate_tag();
  LockAcquire(&tag, ShareLock, false, false);
  LockRelease(&tag, ShareLock, false);
}

Micros ChangeGate::tend(bool behind, Micros now) {
  const LOCKTAG tag = gate_tag();
  if (opens_at_ == kNever) {
    behind_since_ = behind ? std::min(behind_since_, now) : kNever;
    if (behind_since_ <= now - kShare &&
        call([&] { return LockAcquire(&tag, ExclusiveLock, true, true); }) != LOCKACQUIRE_NOT_AVAIL) {
      opens_at_ = now + kLongestClosed;
    }
  } else if (opens_at_ <= now) {
    call([&] { LockRelease(&tag, ExclusiveLock, true); });
    behind_since_ = opens_at_ = kNever;
  } else if (!behind) {
    opens_at_ = std::min(opens_at_, now + kShare);
  }
  return opens_at_;
}

}  // namespace webhooks::pg
