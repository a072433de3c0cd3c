#pragma once

#include "pg/pipeline/attempt.h"
#include "pg/store/stats.h"
#include "pg/store/transaction.h"

namespace webhooks::pg {

// Writes results to the queue, the history and the subscriptions' health, in batches.
class Recorder {
 public:
  Recorder(Scheduler& scheduler, Stats& stats) : scheduler_(scheduler), stats_(stats) {}

  void add(AttemptPtr attempt, Micros now);
  void note_health(const SubscriptionPtr& subscription, Micros now);

  // Sending stops while results cannot be recorded, which bounds both memory and repeats after a crash.
  [[nodiscard]] bool is_full() const { return pending_.size() >= 4096; }
  [[nodiscard]] Micros due_at() const;
  // Commits.
  void run(Transaction& transaction, Micros now);

 private:
  enum class Stored : std::uint8_t { kAsJudged, kLogOnly, kLocked };

  static Stored store(Transaction& transaction, const Attempt& attempt);
  void count(const Attempt& attempt, Stored stored);

  Scheduler& scheduler_;
  Stats& stats_;
  std::deque<AttemptPtr> pending_;
  std::vector<AttemptPtr> locked_;  // a user's open transaction has their rows
  std::set<SubscriptionPtr> unsaved_health_;
  Micros due_at_ = kNever;
  Micros ran_at_ = 0;
  Micros retry_locked_at_ = kNever;
};

}  // namespace webhooks::pg
