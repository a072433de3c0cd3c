#pragma once

#include "core/time.h"
#include "pg/support/query.h"

namespace webhooks::pg {

// Expiry, retention, operational events and the spot check. Each goes through its rows in passes.
struct CleanupTask {
  const char* activity;
  Micros gap;  // the least time between two passes
  Query query;

  // Does a bounded part of a pass, and returns where to go on; nothing at the end.
  std::optional<Micros> run(Micros from);
};

std::vector<CleanupTask> cleanup_tasks();

// Counts the rows that the transaction deletes or updates after this is made.
class RowCount {
 public:
  RowCount() : before_(read()) {}
  // Of the events, the queue and the history, whichever has lost or changed the most.
  [[nodiscard]] std::int64_t most() const;

 private:
  static std::vector<std::int64_t> read();

  std::vector<std::int64_t> before_;
};

}  // namespace webhooks::pg
