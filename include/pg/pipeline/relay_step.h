#pragma once

#include "pg/pipeline/changes.h"
#include "pg/pipeline/recorder.h"

namespace webhooks::pg {

// Decides when the relay runs and how long its transaction stays open.
//
// Usually it takes one batch and commits, and only then are the deliveries sent. Under a backlog it does
// these things to spare the database:
// - Working ahead gently. The backlog of a tenant whose deliveries would only wait, as when its subscriptions
//   are paused, gets a fifth of the time.
// - Keeping to webhooks.max_rate, in small batches with rests in between.
// - Pacing. It takes a batch only when the last one has nearly all been sent, so that the new deliveries fit
//   in memory and need not be read back from the queue.
// - Early sending. The transaction stays open over several batches while their deliveries go out, so that
//   those which succeed meanwhile need no queue row. That is safe because the events were already durable in
//   the outbox. A rollback puts them back there, to be sent again under the same ids.
class RelayStep {
 public:
  struct Parts {
    Scheduler& scheduler;
    OutboxWatch& watch;
    Relay& relay;
    NewDeliveries& deliveries;
    Changes& changes;
    Dispatcher& dispatcher;
    Recorder& recorder;
    DurabilityWait& durability;
  };
  explicit RelayStep(const Parts& parts) : parts_(parts) {}

  Micros due_at();
  // Until this time the relay will not run, whatever is published, so publishers need not wake the worker.
  [[nodiscard]] Micros rests_until() const { return std::max(rests_until_, pace_.opens_at()); }

  // Whether max_rate has delayed an event in the last second or so.
  [[nodiscard]] bool is_at_max_rate(Micros now) const { return now < paced_until_ + kSecond; }

  // Commits the transaction.
  void run(Transaction& transaction);
  void rolled_back(bool by_error);

 private:
  bool has_enough_to_send(Micros now);
  Micros next_batch_at(bool backlog_waits);
  [[nodiscard]] Micros ahead_at() const;
  bool take_batch(Transaction& transaction, bool ahead = false);
  bool may_send_early(Transaction& transaction) const;
  void send_early(Transaction& transaction);
  [[nodiscard]] bool others_wait() const;
  [[nodiscard]] bool may_stay_open() const;

  Parts parts_;
  bool undurable_ = false;  // the snapshot may show commits that are not flushed or replicated
  Micros ended_at_ = 0;
  Micros rests_until_ = kLongAgo;
  Micros ahead_rests_until_ = kLongAgo;
  Pace pace_;
  Micros paced_until_ = kLongAgo;  // the end of the latest wait for max_rate
  Micros failed_at_ = kLongAgo;
};

}  // namespace webhooks::pg
