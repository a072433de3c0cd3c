#include "pg/store/transaction.h"

#include "pg/store/table.h"
#include "pg/support/query.h"

namespace webhooks::pg {

Transaction::Transaction(const char* activity, std::function<void()> keep_sending)
    : keep_sending_(std::move(keep_sending)) {
  call([&] {
    SetCurrentStatementStartTimestamp();
    pgstat_report_activity(STATE_RUNNING, activity);
    StartTransactionCommand();
    memory_ = AllocSetContextCreateInternal(CurTransactionContext, "webhooks step", ALLOCSET_DEFAULT_SIZES);
  });
  begin_part();
}

Transaction::~Transaction() = default;

void Transaction::begin_part() {
  call([&] {
    PushActiveSnapshot(GetTransactionSnapshot());
    MemoryContextSwitchTo(memory_);
  });
}

void Transaction::end_part() {
  for (auto& [layout, table] : tables_) table->flush(keep_sending_);
  for (auto& [layout, table] : tables_) table->close();
  tables_.clear();
  call([] { PopActiveSnapshot(); });
}

Table& Transaction::table(const Layout& layout) {
  for (auto& [known, table] : tables_) {
    if (known == &layout) return *table;
  }
  Table& table = *tables_.emplace_back(&layout, std::make_unique<Table>(layout)).second;
  // pg_repack and ALTER TABLE write a table's rows afresh, and a snapshot from before that would miss them.
  // Failing as if the table were still locked has the step run again with a new one.
  if (table.was_altered_since_snapshot())
    throw Error(ERRCODE_LOCK_NOT_AVAILABLE,
                std::string("webhooks.") + layout.table + " has just been altered", "");
  return table;
}

bool Transaction::has_only_plain_tables() const {
  return std::ranges::all_of(tables_, [](const auto& entry) { return entry.second->is_plain(); });
}

bool Transaction::has_written() { return GetTopTransactionIdIfAny() != InvalidTransactionId; }

void Transaction::wait_longer_for_locks() {
  static Query set("SELECT set_config('lock_timeout', '1s', true)");
  set.run();
}

void Transaction::refresh() {
  end_part();
  call([&] {
    CommandCounterIncrement();
    MemoryContextReset(memory_);
  });
  begin_part();
}

void Transaction::commit() {
  end_part();
  call([] {
    CommitTransactionCommand();
    pgstat_report_stat(false);  // or autovacuum would never hear of our dead rows
  });
}

void roll_back() {
  call([] {
    HOLD_INTERRUPTS();
    LWLockReleaseAll();
    AbortCurrentTransaction();
    RESUME_INTERRUPTS();
  });
}

}  // namespace webhooks::pg
