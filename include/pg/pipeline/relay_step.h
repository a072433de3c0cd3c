#pragma once

#include "pg/pipeline/changes.h"
#include "pg/pipeline/recorder.h"

namespace webhooks::pg {

// Decides when the relay runs and how long its transaction stays open.
//
// Usually it takes one batch and commits, and only then are the deliveries sent. Under a backlog it does two
// things to spare the database. It takes a batch only when the last one has nearly all been sent, so that no
// delivery must be read back. And it sends early: the transaction stays open over several batches while their
// deliveries go out, so that those which succeed meanwhile need no queue row. That is safe because the events
// were durable in the outbox before, and a rollback puts them back there, to be sent again under the same
// ids.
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
  // Until then it will not run whatever is published, so publishers need not wake the worker.
  [[nodiscard]] Micros rests_until() const { return rests_until_; }

  // Commits.
  void run(Transaction& transaction);
  void rolled_back(bool by_error);

 private:
  bool is_supplied(Micros now);
  bool take_batch(Transaction& transaction);
  bool may_send_early(Transaction& transaction) const;
  void send_early(Transaction& transaction);
  [[nodiscard]] bool others_wait() const;
  [[nodiscard]] bool may_stay_open() const;

  Parts parts_;
  bool undurable_ = false;  // the snapshot may show commits that are not flushed or replicated
  Micros ended_at_ = 0;
  Micros rests_until_ = kLongAgo;
  Micros failed_at_ = kLongAgo;
};

}  // namespace webhooks::pg
