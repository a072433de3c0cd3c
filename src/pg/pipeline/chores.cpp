#include "pg/pipeline/chores.h"

namespace webhooks::pg {

Chores::Chores()
    : chores_{{Step("publishing operational events"), Query("SELECT webhooks._publish_notices($1)"), kSecond},
              {Step("expiring deliveries"), Query("SELECT webhooks._expire($1)"), 2 * kSecond},
              {Step("purging history"), Query("SELECT webhooks._purge_history($1)"), 2 * kSecond},
              {Step("purging dead letters"), Query("SELECT webhooks._purge_resolved($1)"), 2 * kSecond},
              {Step("purging records"), Query("SELECT webhooks._purge_records($1)"), 5 * kSecond},
              {Step("reconciling"), Query("SELECT webhooks._check_recent($1)"), kMinute}} {}

Micros Chores::due_at() const {
  Micros due = kNever;
  for (const Chore& chore : chores_) due = std::min(due, chore.step.next(chore.due_at));
  return due;
}

void Chores::run(Micros now, const std::function<void(Step&, const Step::Work&)>& take) {
  Chore& chore = *std::ranges::min_element(chores_, {}, [](const Chore& c) { return c.step.next(c.due_at); });
  if (chore.step.next(chore.due_at) > now) return;
  take(chore.step, [&](Transaction& transaction) {
    Micros next = kNever;
    chore.query.each([&](Row& row) { next = row.next(kNever); }, Timestamp{chore.position});
    const bool wrote = GetTopTransactionIdIfAny() != InvalidTransactionId;
    transaction.commit();
    const Micros finished = GetCurrentTimestamp();
    if (!wrote) chore.cost += finished - now;
    chore.position = next == kNever ? kLongAgo : next;
    // A pass may have to look at much that it must keep, and that earns a long rest. Removing earns none,
    // or it would fall behind.
    const Micros rest = next == kNever ? std::clamp(20 * std::exchange(chore.cost, 0), chore.gap, kHour) : 0;
    chore.due_at = finished + rest;
  });
}

void Chores::hurry() {
  for (Chore& chore : chores_) chore.due_at = kLongAgo;
}

std::string Chores::problem() const {
  const auto failing =
      std::ranges::find_if(chores_, [](const Chore& c) { return !c.step.problem().empty(); });
  return failing == chores_.end() ? "" : failing->step.problem();
}

}  // namespace webhooks::pg
