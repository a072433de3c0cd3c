#pragma once

#include "pg/shared/memory.h"
#include "pg/store/outbox.h"

namespace webhooks::pg {

// Knows which tenants have rows in the outbox, and from where, so that no scan wades through deleted rows.
//
// Rows do not commit in the order of their positions, so reading on from a position would miss some. Each
// publisher leaves a note with its tenant and earliest row, which is used once its transaction has ended. A
// sweep finds the rows for which there was no note.
class OutboxWatch {
 public:
  // One tenant's part of a batch of the relay.
  struct Turn {
    std::string tenant;
    OutboxPosition from;
    int priority = 0;  // how many more deliveries it may make ahead of tenants that have a backlog
  };

  explicit OutboxWatch(WorkerArea& area) : area_(area) {}

  // While nobody listens, publishers leave no notes.
  void listen(bool on);
  // Call this before taking the snapshot for catch_up().
  void expect_snapshot() { endings_expected_ = area_.endings; }
  // Reads the notes. True if the snapshot may show a new commit that would not yet survive a crash or a
  // failover.
  bool catch_up(Snapshot snapshot, Micros now);

  // urgent_at() is when catch_up() may learn something, or a turn with priority is due. backlog_at() is when
  // any other turn is due.
  [[nodiscard]] Micros urgent_at() const;
  [[nodiscard]] Micros backlog_at() const { return first_of(backlog_); }
  // Up to `most` turns that are due, with priority or without. The one that has waited longest is first.
  [[nodiscard]] std::vector<Turn> turns(bool with_priority, Micros now, std::size_t most) const;

  // Notes that the tenant has rows from `turn.from` on, and needs a turn by the time `at`.
  void wake(Turn turn, Micros at);
  // Says where a turn ended, and when the next one comes; kNever when the tenant has no more rows.
  void end_turn(const Turn& turn, Micros next_at);

  [[nodiscard]] bool needs_sweep() const { return blind_; }
  // Does a bounded part of the sweep. True when it is complete.
  bool sweep(Transaction& transaction, Micros now);

 private:
  struct Cursor {
    OutboxPosition from;
    int priority;
    Micros turn_at;
  };
  using Waiting = std::set<std::pair<Micros, std::string>>;

  static Micros first_of(const Waiting& waiting) { return waiting.empty() ? kNever : waiting.begin()->first; }
  Waiting& waiting_of(const Cursor& cursor) { return cursor.priority > 0 ? priority_ : backlog_; }
  void distrust_open_transactions();
  void lose_track();
  [[nodiscard]] std::size_t count_unnoted(Snapshot snapshot) const;

  WorkerArea& area_;
  std::vector<Note> notes_;  // of transactions that are still open, or prepared
  std::uint64_t endings_expected_ = 0;
  std::uint64_t endings_seen_ = 0;
  Micros caught_up_at_ = 0;
  TransactionId unnoted_before_ = InvalidTransactionId;  // older transactions may have left no note
  std::size_t unnoted_ = 0;                              // how many of those were open at the last look
  bool blind_ = true;  // until a sweep completes, any tenant may have rows anywhere

  std::unordered_map<std::string, Cursor> cursors_;
  Waiting priority_;
  Waiting backlog_;
  std::string swept_tenant_;
  std::optional<OutboxPosition> swept_to_;  // empty once that tenant has been swept
};

}  // namespace webhooks::pg
