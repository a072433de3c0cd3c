#pragma once

#include "core/stats.h"
#include "pg/pipeline/new_deliveries.h"
#include "pg/pipeline/results.h"

namespace webhooks::pg {

// Writes results to the queue, the history and the subscriptions' health, in batches. The scheduler hears of
// a result only after its commit, and until then does not read that delivery again.
class Recorder {
 public:
  static constexpr std::size_t kBatch = 512;

  Recorder(Scheduler& scheduler, Results& results, Stats& stats)
      : scheduler_(scheduler), results_(results), stats_(stats) {}

  [[nodiscard]] Micros due_at() const;
  [[nodiscard]] std::size_t unrecorded() const { return results_.unrecorded; }
  // Whether some delivery cannot be sent until run() has been called.
  [[nodiscard]] bool is_awaited() const { return results_.awaited || results_.is_full(); }
  // Records one batch, and commits.
  void run(Transaction& transaction);

  // Call this in the transaction that has made these deliveries. It records those that have already
  // succeeded, so that they need no queue row. One of the two calls below must follow.
  void record_early(Transaction& transaction, NewDeliveries& deliveries);
  void committed_early();
  void rolled_back_early();

 private:
  enum class Stored : std::uint8_t { kAsDecided, kLogOnly, kBusy };
  struct Batch;

  void collect(Micros now);
  static Stored store(Batch& batch, const Attempt& attempt);
  void finish(const Attempt& attempt, Stored stored, Micros now);
  void count(const Attempt& attempt, Stored stored);

  Scheduler& scheduler_;
  Results& results_;
  Stats& stats_;
  std::deque<AttemptPtr> pending_;
  std::vector<AttemptPtr> busy_;   // a user's open transaction has their rows
  std::vector<AttemptPtr> early_;  // written in the open transaction
  std::set<SubscriptionPtr> unsaved_health_;
  std::set<std::shared_ptr<Tenant>> unsaved_holds_;
  Micros ran_at_ = 0;
  Micros retry_busy_at_ = kNever;
};

}  // namespace webhooks::pg
