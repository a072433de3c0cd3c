#include "pg/pipeline/relay_step.h"

#include "pg/shared/clock.h"
#include "pg/shared/durability.h"
#include "pg/shared/eviction.h"
#include "pg/store/history.h"
#include "pg/store/queue.h"

namespace webhooks::pg {

namespace {

constexpr int kRestAfterWorkingAhead = 4;  // times as long as the work took
constexpr Micros kBatchGapAtMaxRate = 50 * kMillisecond;

// Under a stream of small commits the relay runs about this often, so that its batches grow.
constexpr Micros kGap = 2 * kMillisecond;
constexpr std::size_t kEnoughWaiting = 256;

// These bound a transaction that sends early, and with it the repeats after a crash and the wait of a user's
// discard.
constexpr Micros kLongestOpen = 500 * kMillisecond;
constexpr std::size_t kMostDeliveries = 6144;
constexpr Micros kLongestDelayOfOthers = 20 * kMillisecond;

// After a failure, nothing is sent early for this long. Otherwise an error that keeps rolling the relay back
// would have the same events sent again at every try.
constexpr Micros kCautionAfterFailure = kMinute;

}  // namespace

bool RelayStep::has_enough_to_send(Micros now) {
  return parts_.deliveries.waiting(now) >= kEnoughWaiting && parts_.scheduler.has_recent_result(now);
}

// Results that wait to be recorded go first, or they would pile up until sending had to stop.
Micros RelayStep::due_at() {
  const Micros now = current_time();
  return next_batch_at(parts_.recorder.unrecorded() >= Recorder::kBatch &&
                       parts_.scheduler.has_recent_result(now));
}

Micros RelayStep::next_batch_at(bool backlog_waits) {
  if (!parts_.changes.is_current()) return kNever;
  const Micros now = current_time();
  pace_.set_rate(settings.max_rate);
  const auto backlog_at = [&] { return std::min(parts_.watch.due_at(Line::kBacklog), ahead_at()); };
  const bool paused = backlog_at() <= now && (backlog_waits || has_enough_to_send(now));
  if (!paused) parts_.relay.sort_turns(now);
  return std::max(rests_until(),
                  std::min(parts_.watch.urgent_at(), paused ? now + kMillisecond : backlog_at()));
}

// Under max_rate, working ahead gets only what the others leave.
Micros RelayStep::ahead_at() const {
  const OutboxWatch& watch = parts_.watch;
  const Micros others_at = std::min(watch.due_at(Line::kPriority), watch.due_at(Line::kBacklog));
  if (settings.max_rate > 0 && others_at <= current_time()) return kNever;
  return std::max(watch.due_at(Line::kAhead), ahead_rests_until_);
}

void RelayStep::run(Transaction& transaction) {
  const Micros started = steady_clock();
  const bool streaming = started - ended_at_ < kGap;
  const bool ahead = ahead_at() <= current_time();
  const bool full = take_batch(transaction, ahead);
  if (full && !ahead && may_send_early(transaction)) send_early(transaction);
  parts_.deliveries.queue(transaction);
  transaction.commit();

  const Micros now = current_time();
  parts_.relay.committed();
  parts_.recorder.committed_early();
  parts_.deliveries.committed(now);
  ended_at_ = steady_clock();
  pace_.count(parts_.relay.take_count(), now - (ended_at_ - started));
  if (full && !ahead && pace_.opens_at() > now) paced_until_ = pace_.opens_at();
  if (ahead) {
    const Micros took = ended_at_ - started + (std::max(pace_.opens_at(), now) - now);
    ahead_rests_until_ = now + kRestAfterWorkingAhead * took;
  }
  if (streaming && !full) rests_until_ = std::max(rests_until_, now + kGap * 3 / 4);
}

void RelayStep::rolled_back(bool by_error) {
  const Micros now = current_time();
  parts_.relay.rolled_back(by_error, now);
  pace_.count(parts_.relay.take_count(), now);
  parts_.recorder.rolled_back_early();
  const bool sent_early = parts_.deliveries.rolled_back(now);
  if (sent_early) {
    parts_.dispatcher.recall();
    report(LOG,
           "webhooks: a transaction of the relay was rolled back, so some deliveries will be sent again");
  }
  if (sent_early || by_error) failed_at_ = steady_clock();
}

// True if more is waiting in the outbox.
bool RelayStep::take_batch(Transaction& transaction, bool ahead) {
  parts_.watch.expect_snapshot();
  transaction.refresh();
  // The snapshot may show a commit that was made under new settings, such as a synchronous standby.
  if (ConfigReloadPending != 0 || parts_.changes.is_behind_snapshot()) return false;
  const Micros started = steady_clock();
  undurable_ |= parts_.watch.catch_up(Transaction::snapshot(), stamp());
  if (undurable_ && !parts_.durability.wait()) {
    rests_until_ = current_time() + 100 * kMillisecond;
    return false;
  }
  undurable_ = false;
  // Each batch costs one wait for the synchronous standby, so a slow standby gets larger batches.
  const Micros waited = has_synchronous_standby() ? steady_clock() - started : 0;
  int size = Relay::kBatch * static_cast<int>(std::min<Micros>(1 + waited / (8 * kMillisecond), 16));
  if (settings.max_rate > 0)
    size = static_cast<int>(
        std::clamp<Micros>(settings.max_rate * std::max(kBatchGapAtMaxRate, 2 * waited) / kSecond, 1, size));
  const Micros now = stamp();
  if (has_enough_to_send(now)) return parts_.relay.take_batch(transaction, size, Line::kPriority, now);
  parts_.relay.sort_turns(now);
  return parts_.relay.take_batch(transaction, size, ahead ? Line::kAhead : Line::kBacklog, now);
}

bool RelayStep::may_send_early(Transaction& transaction) const {
  if (settings.max_rate > 0 || failed_at_ + kCautionAfterFailure > steady_clock() ||
      parts_.relay.seeks_fault() || parts_.deliveries.size() == 0 ||
      !parts_.scheduler.has_recent_result(current_time())) {
    return false;
  }
  // Opening the tables now means that a user's lock on one fails the transaction before anything has been
  // sent.
  const Queue queue(transaction);
  const History history(transaction);
  return transaction.has_only_plain_tables();
}

bool RelayStep::others_wait() const {
  return parts_.scheduler.wants_rows() || parts_.dispatcher.has_unsaved_bookings() ||
         parts_.recorder.is_awaited() || parts_.recorder.unrecorded() >= Results::kMostUnrecorded / 2 ||
         parts_.watch.needs_sweep();
}

bool RelayStep::may_stay_open() const {
  const Micros now = current_time();
  return parts_.watch.due_at(Line::kBacklog) <= now && parts_.scheduler.has_recent_result(now) &&
         parts_.changes.may_sign() && InterruptPending == 0 && !is_evicted(MyDatabaseId);
}

void RelayStep::send_early(Transaction& transaction) {
  // A rollback now means repeats. On a busy machine even the lock for adding a page to a table, which vacuum
  // also takes, can be held for longer than the worker usually waits.
  Transaction::wait_longer_for_locks();
  Micros ends_at = steady_clock() + kLongestOpen;
  const auto goes_on = [&] {
    if (others_wait()) ends_at = std::min(ends_at, steady_clock() + kLongestDelayOfOthers);
    return steady_clock() < ends_at && may_stay_open();
  };
  for (;;) {
    // The batch's rows are written before its deliveries leave, so a row that cannot be stored is never sent.
    transaction.refresh();
    parts_.deliveries.offer(current_time());
    parts_.dispatcher.dispatch();
    parts_.recorder.record_early(transaction, parts_.deliveries);
    while (goes_on() && next_batch_at(false) > current_time()) parts_.dispatcher.wait(kMillisecond);
    // No batch is taken just before the commit. Most of its deliveries would not be sent in time, and so
    // would need queue rows.
    if (!goes_on() || steady_clock() + kLongestOpen / 8 > ends_at ||
        parts_.deliveries.size() >= kMostDeliveries)
      break;
    take_batch(transaction);
  }
  parts_.recorder.record_early(transaction, parts_.deliveries);
}

}  // namespace webhooks::pg
