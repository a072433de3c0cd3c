#include "pg/store/cleanup.h"

namespace webhooks::pg {

std::optional<Micros> CleanupTask::run(Micros from) {
  Micros next = kNever;
  query.each([&](Row& row) { next = row.next(kNever); }, Timestamp{from});
  return next == kNever ? std::nullopt : std::optional(next);
}

std::vector<CleanupTask> cleanup_tasks() {
  return {{"publishing operational events", kSecond, Query("SELECT webhooks._publish_notices($1)")},
          {"expiring deliveries", 2 * kSecond, Query("SELECT webhooks._expire($1)")},
          {"purging history", 2 * kSecond, Query("SELECT webhooks._purge_history($1)")},
          {"purging dead letters", 2 * kSecond, Query("SELECT webhooks._purge_resolved($1)")},
          {"purging records", 5 * kSecond, Query("SELECT webhooks._purge_records($1)")},
          {"reconciling", kMinute, Query("SELECT webhooks._check_recent($1)")}};
}

std::vector<std::int64_t> RowCount::read() {
  static Query counts(
      "SELECT ARRAY(SELECT pg_stat_get_xact_tuples_deleted(t) + pg_stat_get_xact_tuples_updated(t) "
      "FROM unnest('{webhooks._event,webhooks._queue,webhooks._history}'::regclass[]) t)");
  return counts.value<std::vector<std::int64_t>>();
}

std::int64_t RowCount::most() const {
  std::vector<std::int64_t> changes = read();
  std::ranges::transform(changes, before_, changes.begin(), std::minus());
  return std::ranges::max(changes);
}

}  // namespace webhooks::pg
