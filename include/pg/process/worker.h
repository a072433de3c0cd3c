#pragma once

#include "pg/pipeline/chores.h"
#include "pg/pipeline/dispatcher.h"
#include "pg/pipeline/relay.h"
#include "pg/process/waiter.h"
#include "pg/store/installation.h"

namespace webhooks::pg {

// A database's worker. An event's trip is relay, schedule, sign, send, record; the loop gives each stage a
// short turn, and keeps the senders busy throughout.
class Worker {
 public:
  Worker(Slot& slot, Installation installation);

  // Returns when the worker should exit: to step aside, or because the extension is not what it was.
  void run();

 private:
  // What the database and the settings allow.
  struct Mode {
    bool active = false;  // activated here
    bool fresh = false;   // never had a subscription, so its outbox is merely drained
    bool delivery = false;
    bool require_allowlist = false;
    Relay::Rules relay;
  };

  Step::Outcome take(Step& step, const Step::Work& work);
  [[nodiscard]] bool is_current() const;
  [[nodiscard]] Micros relay_due() const;
  void pump();

  void apply_changes(Transaction& transaction);
  [[nodiscard]] Mode read_mode() const;
  void relay(Transaction& transaction);
  bool await_durability();
  void sweep(Transaction& transaction);
  void read_ahead(Transaction& transaction);
  void store_stats(Transaction& transaction);

  Micros turn();
  void serve_signals();
  void publish_status(Micros now);

  Slot& slot_;
  const Installation installation_;
  const Counters& counters_;
  const std::function<void()> breathe_;
  const std::function<bool()> may_sign_;
  const Micros started_at_;

  Scheduler scheduler_;
  Stats stats_;
  Catalog catalog_{scheduler_};
  OutboxWatch watch_{slot_};
  Relay relay_{watch_, catalog_, scheduler_, stats_};
  MasterKeys keys_;
  Recorder recorder_{scheduler_, stats_};
  Dispatcher dispatcher_{scheduler_, keys_, recorder_};
  Chores chores_;
  Waiter waiter_;

  Step changing_{"reading changes"};
  Step relaying_{"relaying"};
  Step sweeping_{"sweeping the outbox"};
  Step reading_{"reading the queue"};
  Step booking_{"booking rate limits"};
  Step recording_{"recording"};
  Step counting_{"counting"};

  Mode mode_;
  std::optional<std::uint64_t> changes_seen_;
  bool reloaded_ = true;
  bool loaded_ = false;
  bool undurable_ = false;  // the snapshot may show commits that are not flushed or replicated
  bool standby_lags_ = false;
  bool leaving_ = false;
  std::string policy_problem_;
  Micros pumped_at_ = 0;
  Micros relayed_at_ = 0;
  Micros ticked_at_ = 0;
  Micros tidied_at_;
  Micros sweep_at_ = kLongAgo;
  Micros sweep_cost_ = 0;
};

}  // namespace webhooks::pg
