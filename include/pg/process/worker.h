#pragma once

#include "pg/pipeline/cleanup.h"
#include "pg/pipeline/relay_step.h"
#include "pg/process/step.h"
#include "pg/shared/clock.h"
#include "pg/store/installation.h"

namespace webhooks::pg {

// A database's worker. It runs each step that is due, and keeps the senders busy in between. make_steps()
// lists them.
class Worker {
 public:
  Worker(WorkerArea& area, Installation installation);

  // Returns when the worker should exit: to step aside, or because the extension is not what it was.
  void run();

 private:
  std::vector<Step> make_steps();
  void run_step(Step& step);
  void sweep(Transaction& transaction);
  void read_queue(Transaction& transaction);
  void store_stats(Transaction& transaction);

  void wait_until(Micros next);
  void serve_signals();
  void tick(Micros now);
  [[nodiscard]] WorkerStatus status();

  WorkerArea& area_;
  const Installation installation_;
  const Micros started_at_ = wall_clock();

  Scheduler scheduler_{current_time()};
  Stats stats_;
  Results results_;
  MasterKeys keys_;
  SubscriptionCache subscriptions_{scheduler_};
  OutboxWatch watch_{area_};
  NewDeliveries deliveries_{scheduler_};
  Relay relay_{watch_, subscriptions_, scheduler_, deliveries_, stats_};
  Dispatcher dispatcher_{scheduler_, keys_, results_, [this] { return changes_.may_sign() && !leaving_; }};
  DurabilityWait durability_{dispatcher_};
  Changes changes_{scheduler_, subscriptions_, relay_, dispatcher_, durability_};
  Recorder recorder_{scheduler_, results_, stats_};
  RelayStep relay_step_{
      {scheduler_, watch_, relay_, deliveries_, changes_, dispatcher_, recorder_, durability_}};
  std::vector<Cleanup> cleanups_;
  std::vector<Step> steps_;

  bool leaving_ = false;
  Micros ticked_at_ = 0;
  Micros tidied_at_ = current_time();
  Micros sweep_at_ = kLongAgo;
  Micros store_stats_at_ = kLongAgo;
};

}  // namespace webhooks::pg
