#pragma once

#include "pg/shared/memory.h"
#include "pg/store/outbox.h"

namespace webhooks::pg {

// Each tenant with rows in the outbox waits for its turn in one of these lines.
enum class Line : std::uint8_t {
  kPriority,  // it had nothing waiting until just now
  kBacklog,
  kAhead,  // its deliveries would only wait in the queue
};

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
    int debt = 0;      // by how much its earlier turns have overrun their shares
  };

  explicit OutboxWatch(WorkerArea& area) : area_(area) {}

  // While nobody listens, publishers leave no notes.
  void listen(bool on);
  // Call this before taking the snapshot for catch_up().
  void expect_snapshot() { endings_expected_ = area_.endings; }
  // Reads the notes. True if the snapshot may show a new commit that would not yet survive a crash or a
  // failover.
  bool catch_up(Snapshot snapshot, Micros now);

  // When catch_up() may learn something, or a turn with priority is due.
  [[nodiscard]] Micros urgent_at() const;
  [[nodiscard]] Micros due_at(Line line) const;
  // Up to `most` turns that are due. The one that has waited longest is first.
  [[nodiscard]] std::vector<Turn> turns(Line line, Micros now, std::size_t most) const;
  // Moves the tenant to the other line if it waits in the first. It keeps its time.
  void move(const std::string& tenant, Line from, Line to);

  // Notes that the tenant has rows from `turn.from` on, and needs a turn by the time `at`.
  void wake(Turn turn, Micros at);
  // Says where a turn ended, and when the next one comes; kNever when the tenant has no more rows.
  void end_turn(const Turn& turn, Micros next_at) { line_up(turn, next_at, true); }

  [[nodiscard]] bool needs_sweep() const { return blind_; }
  // Does a bounded part of the sweep. True when it is complete.
  bool sweep(Transaction& transaction, Micros now);

 private:
  struct Cursor {
    OutboxPosition from;
    int priority;
    int debt;
    Micros turn_at;
    Line line;
    bool had_turn;
  };
  using Waiting = std::set<std::pair<Micros, std::string>>;

  Waiting& waiting_in(Line line) { return lines_[static_cast<std::size_t>(line)]; }
  [[nodiscard]] const Waiting& waiting_in(Line line) const { return lines_[static_cast<std::size_t>(line)]; }
  void line_up(const Turn& turn, Micros next_at, bool had_turn);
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
  std::array<Waiting, 3> lines_;
  std::string swept_tenant_;
  std::optional<OutboxPosition> swept_to_;  // empty once that tenant has been swept
};

}  // namespace webhooks::pg
