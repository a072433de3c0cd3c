#pragma once

#include "core/scheduling/backlog.h"
#include "pg/shared/memory.h"
#include "pg/store/transaction.h"

namespace webhooks::pg {

// Knows which tenants have rows in the outbox, and from where, so that no scan wades through dead rows.
// Rows do not commit in order: each publisher leaves a note, which counts once its transaction has ended.
// A sweep finds whatever no note told of.
class OutboxWatch {
 public:
  struct Turn {
    std::string tenant;
    Position from;  // due, then created_at
  };

  explicit OutboxWatch(Slot& slot) : slot_(slot) {}

  // While nobody listens, publishers leave no notes.
  void listen(bool on);
  // True if the snapshot may show a new commit that would not yet survive a crash or a failover.
  bool catch_up(Snapshot snapshot, Micros now);
  // Call it before taking that snapshot.
  void expect_snapshot() { endings_expected_ = slot_.endings; }

  // When catch_up() or a turn may have something.
  [[nodiscard]] Micros next_work() const;
  // The tenants with something due, the longest waiting first.
  [[nodiscard]] std::vector<Turn> turns(Micros now, std::size_t most) const;
  void wake(const std::string& tenant, Position from, Micros at);
  // Where the tenant's turn ended, and when its next one comes; kNever when it has no more rows.
  void rest(const std::string& tenant, Position from, Micros until);

  [[nodiscard]] bool needs_sweep() const { return blind_; }
  // A bounded part of the sweep. True when it is complete.
  bool sweep(Transaction& transaction, Micros now);

 private:
  struct Cursor {
    Position from;
    Micros turn_at;
  };

  void distrust_open_transactions();
  void lose_track();
  [[nodiscard]] std::size_t count_unnoted(Snapshot snapshot) const;

  Slot& slot_;
  std::vector<Note> notes_;  // of transactions that are still open, or prepared
  std::uint64_t endings_expected_ = 0;
  std::uint64_t endings_seen_ = 0;
  Micros caught_up_at_ = 0;
  TransactionId unnoted_before_ = InvalidTransactionId;  // older transactions may have left no note
  std::size_t unnoted_ = 0;
  bool blind_ = true;  // until a sweep completes, any tenant may have rows anywhere

  std::unordered_map<std::string, Cursor> cursors_;
  std::set<std::pair<Micros, std::string>> turns_;
  std::string swept_tenant_;
  std::optional<Position> swept_to_;  // nothing: that tenant is done
};

Scan scan_outbox(Table& outbox, const std::string& tenant, Position from);
Position outbox_position(const Scan& scan);

}  // namespace webhooks::pg
