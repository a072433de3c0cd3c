#include "pg/store/transaction.h"

namespace webhooks::pg {

Transaction::Transaction(const char* activity, std::function<void()> breathe) : breathe_(std::move(breathe)) {
  call([&] {
    SetCurrentStatementStartTimestamp();
    pgstat_report_activity(STATE_RUNNING, activity);
    StartTransactionCommand();
    PushActiveSnapshot(GetTransactionSnapshot());
  });
}

Table& Transaction::table(const char* name) { return tables_.try_emplace(name, name).first->second; }

void Transaction::commit() {
  for (auto& [name, table] : tables_) table.close();
  call([] {
    PopActiveSnapshot();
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
