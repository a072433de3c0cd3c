#include "pg/pipeline/recorder.h"

#include "pg/store/findings.h"
#include "pg/store/history.h"
#include "pg/store/queue.h"
#include "pg/store/tables.h"

namespace webhooks::pg {

namespace {

constexpr std::size_t kBatch = 512;
constexpr Micros kGap = 10 * kMillisecond;  // between small batches

// Empty while the delivery stays in the queue.
std::string_view final_state(const Attempt& attempt) {
  const Fate fate = attempt.judgement.fate;
  if (fate == Fate::kSucceeded) return "succeeded";
  if (fate == Fate::kErased) return "discarded";
  return attempt.dispatch.delivery.lane == Lane::kTest ? "dead" : "";
}

bool becomes_dead_letter(const Attempt& attempt) {
  return is_dead(attempt.judgement.fate) && final_state(attempt).empty();
}

// Its row, unless a user has discarded or replayed it since it was read.
std::optional<Tuple> find_row(Table& table, const Attempt& attempt) {
  const Delivery& delivery = attempt.dispatch.delivery;
  auto row = table.fetch(delivery.row);
  if (!row || row->get<std::string_view>(queue::kId) != delivery.id) {
    row = table.scan(queue::kById, {to_value(delivery.id)}).next_row();
  }
  if (!row || row->get(queue::kReplayedAt, kLongAgo) != delivery.replayed_at) return std::nullopt;
  // It can expire in flight, and then only a success is news.
  if (row->get<char>(queue::kLane) == queue::kDead && attempt.judgement.fate != Fate::kSucceeded)
    return std::nullopt;
  return row;
}

}  // namespace

void Recorder::add(AttemptPtr attempt, Micros now) {
  const Subscription& subscription = *attempt->dispatch.subscription;
  if (attempt->judgement.change != HealthChange::kNone)
    unsaved_health_.insert(attempt->dispatch.subscription);
  // The next delivery of an ordering key waits for this record.
  const bool awaited = subscription.limits.ordered && subscription.backlog.ready(Lane::kFirst) == 0;
  pending_.push_back(std::move(attempt));
  due_at_ = std::min(due_at_, awaited || pending_.size() >= kBatch ? now : std::max(now, ran_at_ + kGap));
}

void Recorder::note_health(const SubscriptionPtr& subscription, Micros now) {
  unsaved_health_.insert(subscription);
  due_at_ = std::min(due_at_, now + kGap);
}

Micros Recorder::due_at() const {
  const bool limited = !scheduler_.limited_subscriptions.empty() || !scheduler_.limited_tenants.empty();
  return std::min({due_at_, retry_locked_at_, limited ? ran_at_ + kGap : kNever});
}

Recorder::Stored Recorder::store(Transaction& transaction, const Attempt& attempt) {
  Table& table = transaction.table(queue::kTable);
  const std::string_view state = final_state(attempt);
  const bool sent = !attempt.id.empty();
  Write write = Write::kGone;
  if (const auto row = find_row(table, attempt); row && !state.empty()) {
    write = table.remove(row->id());
  } else if (row) {
    const Delivery next = judged(attempt.dispatch.delivery, attempt.judgement);
    QueueRow update{next, attempt.subscription().id, becomes_dead_letter(attempt),
                    row->value(queue::kLastStatus), row->value(queue::kLastError)};
    if (sent) {
      update.last_status = {INT2OID, Int16GetDatum(attempt.result.status), attempt.result.status == 0};
      update.last_error = to_value(attempt.error());
    }
    write = update.update(table, row->id());
  }
  // Changed since our snapshot, it may still be pending; the next try will see.
  if (write == Write::kLocked || write == Write::kChanged) return Stored::kLocked;

  const bool done = write == Write::kDone;
  if (sent || (done && !state.empty())) {
    const int attempts = attempt.dispatch.delivery.attempts + (uses_attempt(attempt.judgement.fate) ? 1 : 0);
    insert_history(transaction.table(history::kTable), attempt, attempts, done ? state : "");
  }
  save_consequences(attempt, done && becomes_dead_letter(attempt));
  return done ? Stored::kAsJudged : Stored::kLogOnly;
}

void Recorder::run(Transaction& transaction, Micros now) {
  if (retry_locked_at_ <= now) {
    std::ranges::move(std::exchange(locked_, {}), std::back_inserter(pending_));
    retry_locked_at_ = kNever;
  }
  for (const SubscriptionPtr& subscription : std::exchange(scheduler_.limited_subscriptions, {}))
    unsaved_health_.insert(subscription);
  due_at_ = now;

  // Answers keep arriving while this runs, but only at the back. Nothing is let go before the commit.
  std::vector<Stored> stored(std::min(pending_.size(), kBatch));
  for (std::size_t i = 0; i < stored.size(); ++i) {
    stored[i] = store(transaction, *pending_[i]);
    transaction.breathe();
  }
  transaction.flush(history::kTable);
  auto saved = unsaved_health_.begin();
  for (std::size_t n = 0; n < kBatch / 4 && saved != unsaved_health_.end(); ++n) {
    save_health(**saved++);
  }
  for (const auto& tenant : scheduler_.limited_tenants) save_hold(*tenant);
  transaction.commit();

  scheduler_.limited_tenants.clear();
  unsaved_health_.erase(unsaved_health_.begin(), saved);
  ran_at_ = now = GetCurrentTimestamp();
  for (const Stored how : stored) {
    AttemptPtr attempt = std::move(pending_.front());
    pending_.pop_front();
    if (how == Stored::kLocked) {
      locked_.push_back(std::move(attempt));
      retry_locked_at_ = std::min(retry_locked_at_, now + 100 * kMillisecond);
    } else {
      count(*attempt, how);
      const auto judgement = how == Stored::kAsJudged ? std::optional(attempt->judgement) : std::nullopt;
      scheduler_.recorded(attempt->dispatch, judgement, now);
    }
  }
  due_at_ = kNever;
  if (!pending_.empty()) due_at_ = pending_.front()->dispatch.subscription->limits.ordered ? now : now + kGap;
  if (pending_.size() >= kBatch || !unsaved_health_.empty()) due_at_ = now;
}

void Recorder::count(const Attempt& attempt, Stored stored) {
  if (attempt.id.empty()) return;
  const std::string& tenant = attempt.dispatch.route->tenant->name;
  const Fate fate = attempt.judgement.fate;
  if (attempt.result.failure == Failure::kRefused) stats_.add(tenant, Count::kViolations);
  stats_.add(tenant, fate == Fate::kProbeFailed ? Count::kProbes : Count::kAttempts);
  if (stored == Stored::kAsJudged && becomes_dead_letter(attempt)) stats_.add(tenant, Count::kDead);
  if (fate == Fate::kRetry) stats_.add(tenant, Count::kRetried);
  if (fate == Fate::kExhausted) stats_.add(tenant, Count::kExhausted);
  if (fate == Fate::kTerminal) stats_.add(tenant, Count::kTerminal);
  if (fate == Fate::kSucceeded) {
    stats_.add(tenant, Count::kSucceeded);
    stats_.add_latency(attempt.started_at + attempt.result.duration_us -
                       attempt.dispatch.delivery.published_at);
  }
}

}  // namespace webhooks::pg
