#pragma once

// The store is the only code that knows a table, a column, an index or SQL text. Its invariants:
//
// - An event is in the outbox or among the stored events, never both: one transaction moves it.
// - A stored event has a delivery for each subscription that gets it, or else its fan-out is marked
//   unfinished.
// - A delivery is either in the queue, or has exactly one row in the history that gives its final state.
//   Retention removes it in the end.
// - A table is checked against its layout each time it is opened, so an altered table stops a step of the
//   worker and cannot crash the server.
// - A table with a trigger or any other addition is written through SQL, so that the addition takes effect.
// - The worker skips rows that users have locked. It gives up on any other lock after 10 ms, and tries again.
//   Only a transaction that has sent early waits longer.

#include "pg/store/layout.h"

namespace webhooks::pg {

class Table;

// One of the worker's short transactions. If it is left by an exception, the catcher calls roll_back().
class Transaction {
 public:
  // `keep_sending` must not touch the database.
  Transaction(const char* activity, std::function<void()> keep_sending);
  ~Transaction();

  // Only the store calls this. The table stays open until refresh() or commit(), which write the rows that
  // were inserted into it.
  Table& table(const Layout& layout);

  // Long loops call this between rows, so that no receiver waits for a batch.
  void keep_sending() const { keep_sending_(); }

  // Whether every table that it has opened is as the extension made it.
  [[nodiscard]] bool has_only_plain_tables() const;
  [[nodiscard]] static bool has_written();
  [[nodiscard]] static Snapshot snapshot() { return GetActiveSnapshot(); }

  // For the rest of the transaction, waits up to a second for a lock.
  static void wait_longer_for_locks();

  // Goes on with a new snapshot, and frees all that was read so far.
  void refresh();
  void commit();

 private:
  void begin_part();
  void end_part();

  std::function<void()> keep_sending_;
  MemoryContext memory_ = nullptr;
  std::vector<std::pair<const Layout*, std::unique_ptr<Table>>> tables_;
};

void roll_back();

}  // namespace webhooks::pg
