#include "pg/pipeline/cleanup.h"

#include "pg/shared/clock.h"
#include "pg/support/settings.h"

namespace webhooks::pg {

void Cleanup::settings_reloaded() {
  due_at_ = kLongAgo;
  // A quarter more lets it catch up even while deliveries are made at the full rate.
  pace_.set_rate(settings.max_rate + (settings.max_rate + 3) / 4);
}

void Cleanup::run(Transaction& transaction) {
  const Micros started = steady_clock();
  const auto rows = pace_.rate() > 0 ? std::optional(RowCount()) : std::nullopt;
  const std::optional<Micros> next = task_.run(position_);
  const bool wrote = Transaction::has_written();
  if (rows) pace_.count(rows->most(), current_time());
  transaction.commit();
  if (!wrote) looking_ += steady_clock() - started;
  position_ = next.value_or(kLongAgo);
  // A pass may have to look at many rows that it must keep. The next pass then waits twenty times as long as
  // that took, which bounds the waste. Time spent on removing rows does not count, or the task would fall
  // behind.
  due_at_ = current_time() + (next ? 0 : std::clamp(20 * std::exchange(looking_, 0), task_.gap, kHour));
}

}  // namespace webhooks::pg
