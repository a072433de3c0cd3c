#include "pg/pipeline/recorder.h"

#include "pg/shared/clock.h"
#include "pg/store/findings.h"
#include "pg/store/history.h"
#include "pg/store/queue.h"

namespace webhooks::pg {

namespace {

constexpr Micros kRecordingGap = 10 * kMillisecond;  // between small batches

// Saves what else follows from an attempt: a passed challenge, and operational events.
void save_consequences(const Attempt& attempt, bool died) {
  const Subscription& subscription = attempt.subscription();
  const auto tell = [&](const char* type, std::string_view reason = {}) {
    save_notice(type, subscription.id, attempt.delivery().id, attempt.error(), attempt.detail(), reason);
  };
  if (attempt.decision.outcome == Outcome::kSucceeded && attempt.challenged_url == subscription.target.url) {
    save_verified(subscription, attempt.delivery().event_at);
  }
  const HealthChange change = attempt.decision.change;
  if (died) tell("delivery.dead");
  if (change == HealthChange::kBreakerOpened) tell("breaker.opened");
  if (change == HealthChange::kRecovered) tell("breaker.recovered");
  if (change == HealthChange::kDisabled) tell("subscription.disabled", subscription.health.disabled_reason);
}

}  // namespace

struct Recorder::Batch {
  EventStore events;
  Queue queue;
  History history;
};

Micros Recorder::due_at() const {
  const bool hurried = results_.awaited || results_.unrecorded >= kBatch || !unsaved_health_.empty();
  const bool any = results_.unrecorded > 0 || !results_.changed_health.empty() || !unsaved_holds_.empty() ||
                   scheduler_.has_changed_holds();
  return std::min(retry_busy_at_, hurried ? kLongAgo : any ? ran_at_ + kRecordingGap : kNever);
}

void Recorder::collect(Micros now) {
  if (retry_busy_at_ <= now) {
    results_.unrecorded += busy_.size();
    std::ranges::move(std::exchange(busy_, {}), std::back_inserter(pending_));
    retry_busy_at_ = kNever;
  }
  std::ranges::move(results_.attempts, std::back_inserter(pending_));
  results_.attempts.clear();
  results_.awaited = false;
  const Scheduler::ChangedHolds holds = scheduler_.take_changed_holds();
  unsaved_holds_.insert(holds.tenants.begin(), holds.tenants.end());
  unsaved_health_.insert(holds.subscriptions.begin(), holds.subscriptions.end());
  unsaved_health_.insert(results_.changed_health.begin(), results_.changed_health.end());
  results_.changed_health.clear();
}

Recorder::Stored Recorder::store(Batch& batch, const Attempt& attempt) {
  const Write write = batch.queue.settle(attempt);
  if (write == Write::kBusy) return Stored::kBusy;
  const bool done = write == Write::kDone;
  // An event that was sent before its relay rolled back has no row to which an attempt could belong.
  if (done ? attempt.sent || !attempt.final_state().empty()
           : attempt.sent && batch.events.find(attempt.delivery().event_at)) {
    batch.history.insert(attempt, done);
  }
  save_consequences(attempt, done && attempt.makes_dead_letter());
  return done ? Stored::kAsDecided : Stored::kLogOnly;
}

void Recorder::run(Transaction& transaction) {
  collect(current_time());
  std::vector<Stored> stored(std::min(pending_.size(), kBatch));
  if (!stored.empty()) {
    Batch batch{EventStore(transaction), Queue(transaction), History(transaction)};
    for (std::size_t i = 0; i < stored.size(); ++i) {
      stored[i] = store(batch, *pending_[i]);
      transaction.keep_sending();
    }
  }
  auto saved = unsaved_health_.begin();
  for (std::size_t n = 0; n < kBatch / 4 && saved != unsaved_health_.end(); ++n)
    save_health(**saved++, current_time());
  for (const auto& tenant : unsaved_holds_) save_hold(*tenant);
  transaction.commit();

  const Micros now = ran_at_ = current_time();
  unsaved_holds_.clear();
  unsaved_health_.erase(unsaved_health_.begin(), saved);
  results_.unrecorded -= stored.size();
  for (const Stored how : stored) {
    if (how == Stored::kBusy) {
      busy_.push_back(std::move(pending_.front()));
      retry_busy_at_ = std::min(retry_busy_at_, now + 100 * kMillisecond);
    } else {
      finish(*pending_.front(), how, now);
    }
    pending_.pop_front();
  }
  results_.awaited |= !pending_.empty() && pending_.front()->subscription().limits.ordered;
}

void Recorder::record_early(Transaction& transaction, NewDeliveries& deliveries) {
  const std::size_t first = early_.size();
  for (AttemptPtr& attempt : results_.attempts) {
    // Anything but a plain success has more to write, and waits for run().
    const bool plain =
        attempt->decision.outcome == Outcome::kSucceeded && attempt->decision.change == HealthChange::kNone;
    if (plain && deliveries.spare(attempt->delivery())) {
      early_.push_back(std::move(attempt));
    } else {
      pending_.push_back(std::move(attempt));
    }
  }
  results_.attempts.clear();
  results_.unrecorded -= early_.size() - first;
  History history(transaction);
  for (const AttemptPtr& attempt : std::span(early_).subspan(first)) {
    history.insert(*attempt, true);
    transaction.keep_sending();
  }
}

void Recorder::committed_early() {
  const Micros now = current_time();
  for (const AttemptPtr& attempt : early_) finish(*attempt, Stored::kAsDecided, now);
  early_.clear();
}

void Recorder::rolled_back_early() {
  const Micros now = current_time();
  for (const AttemptPtr& attempt : early_) finish(*attempt, Stored::kLogOnly, now);
  early_.clear();
}

void Recorder::finish(const Attempt& attempt, Stored stored, Micros now) {
  count(attempt, stored);
  scheduler_.recorded(attempt.dispatch,
                      stored == Stored::kAsDecided ? std::optional(attempt.decision) : std::nullopt, now);
}

void Recorder::count(const Attempt& attempt, Stored stored) {
  const std::string& tenant = attempt.dispatch.tenant_host->tenant->name;
  if (stored == Stored::kAsDecided && attempt.makes_dead_letter()) stats_.add(tenant, Count::kDead);
  if (!attempt.sent) return;
  const Outcome outcome = attempt.decision.outcome;
  if (attempt.result.failure == Failure::kRefused || attempt.result.detail == Detail::kTokenUrlRefused)
    stats_.add(tenant, Count::kViolations);
  stats_.add(tenant, outcome == Outcome::kProbeFailed ? Count::kProbes : Count::kAttempts);
  if (outcome == Outcome::kRetry) stats_.add(tenant, Count::kRetried);
  if (outcome == Outcome::kExhausted) stats_.add(tenant, Count::kExhausted);
  if (outcome == Outcome::kTerminal) stats_.add(tenant, Count::kTerminal);
  if (outcome == Outcome::kSucceeded) {
    stats_.add(tenant, Count::kSucceeded);
    stats_.add_latency(attempt.started_at + attempt.result.duration_us - attempt.delivery().published_at);
  }
}

}  // namespace webhooks::pg
