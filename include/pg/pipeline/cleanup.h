#pragma once

#include "core/scheduling/pace.h"
#include "pg/store/cleanup.h"
#include "pg/store/transaction.h"

namespace webhooks::pg {

// Takes one clean-up task through its passes, a part at a time.
class Cleanup {
 public:
  explicit Cleanup(CleanupTask task) : task_(task) { settings_reloaded(); }

  [[nodiscard]] const char* activity() const { return task_.activity; }
  [[nodiscard]] Micros due_at() const { return std::max(due_at_, pace_.opens_at()); }
  // Starts at once, with the new settings.
  void settings_reloaded();
  // Does one part of a pass, and commits the transaction.
  void run(Transaction& transaction);

 private:
  CleanupTask task_;
  Pace pace_;
  Micros position_ = kLongAgo;
  Micros due_at_ = kLongAgo;
  Micros looking_ = 0;  // the time that this pass has spent on parts which found nothing to do
};

}  // namespace webhooks::pg
