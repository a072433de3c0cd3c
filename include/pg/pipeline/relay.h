#pragma once

// The relay moves events out of the outbox and fans them out. Its invariants:
//
// - An event leaves the outbox in the transaction that stores it, and only once its own commit is durable.
// - Tenants take short turns, so neither a bulk insert nor a huge fan-out delays another tenant's event.
// - Within a tenant, events get rising keys and are fanned out in that order. The scheduler reads the queue
//   onwards from a position, and would miss a delivery that appeared behind it.
// - A row that is locked or cannot be stored is passed over and tried again later. Only the later rows of its
//   ordering key wait with it.
// - A rollback loses nothing: the tenants' positions go back to where they were before the transaction.
//   Deliveries that were sent early are made again under the same ids (relay_step.h).

#include "pg/pipeline/fanout.h"
#include "pg/pipeline/outbox_watch.h"

namespace webhooks::pg {

class Relay {
 public:
  // The size of a batch or a turn is counted in deliveries. Each 8 kB of a payload counts as one more, and a
  // row that is passed over as an eighth.
  static constexpr int kBatch = 512;

  struct Rules {
    bool relay = false;
    bool fan_out = false;
    Micros restored_before = kLongAgo;  // older rows came from a dump, and wait for activation
    Micros retention = kNever;
    bool operator==(const Rules&) const = default;
  };

  Relay(OutboxWatch& watch, const SubscriptionCache& subscriptions, Scheduler& scheduler,
        NewDeliveries& deliveries, Stats& stats)
      : watch_(watch),
        subscriptions_(subscriptions),
        scheduler_(scheduler),
        deliveries_(deliveries),
        stats_(stats) {}

  // The clock went back across a restart, and has only now jumped past the stored times. Events that were
  // published until then would look older than subscriptions that they follow, so they count as new.
  void note_clock_was_behind(Micros until) { clock_behind_until_ = until; }

  // Needs a transaction.
  void configure(const Rules& rules, Micros now);

  // Moves tenants from the line of backlogs to the line for working ahead once more deliveries would only
  // wait, and back once that has changed.
  void sort_turns(Micros now);

  // Takes one batch of about `size` deliveries, from the tenants with priority and those in `line`. Returns
  // true if more is waiting. A transaction may take several batches, and ends with one of the two calls
  // below.
  bool take_batch(Transaction& transaction, int size, Line line, Micros now);
  // What the batches since the last call count for under max_rate: each delivery, and each row that made
  // none.
  int take_count() { return std::exchange(count_, 0); }
  void committed();
  // After an error other than a lock, batches take one row each until the row at fault is found. That row is
  // then passed over.
  void rolled_back(bool by_error, Micros now);
  // Whether such a row was passed over lately, and has not been stored since.
  [[nodiscard]] bool has_faulty_row(Micros now) const;
  // While this holds, a transaction must take only one batch, or an error would not tell which row failed.
  [[nodiscard]] bool seeks_fault() const { return narrow_batches_ > 0; }

 private:
  struct Batch;
  // Rows of one tenant that were passed over. Later rows of their ordering keys are passed over too, until
  // the tenant is read again from the first of them.
  struct Detour {
    OutboxPosition from;
    Micros ends_at;
    std::set<std::string, std::less<>> keys;
  };
  struct Suspect {
    OutboxWatch::Turn turn;
    std::string ordering_key;
  };

  int take_turns(Batch& batch, std::vector<OutboxWatch::Turn> turns, int work);
  void take_turn(Batch& batch, OutboxWatch::Turn& turn);
  void resume_fan_outs(Batch& batch, const std::string& tenant);
  Micros take_events(Batch& batch, OutboxWatch::Turn& turn);
  bool take_event(Batch& batch, OutboxCursor& cursor, const std::string& tenant, Event& event);
  void store_and_fan_out(Batch& batch, const std::string& tenant, Event& event);
  [[nodiscard]] bool awaits_fan_out(const std::string& tenant) const;

  void pass_over(const OutboxWatch::Turn& row, std::string_view key, Micros now);
  [[nodiscard]] bool is_passed_over(const std::string& tenant, std::string_view key) const;
  void end_detours(Micros now);

  OutboxWatch& watch_;
  const SubscriptionCache& subscriptions_;
  Scheduler& scheduler_;
  NewDeliveries& deliveries_;
  Stats& stats_;
  Rules rules_;
  int count_ = 0;
  Micros last_event_at_ = kLongAgo;
  Micros clock_behind_until_ = kLongAgo;
  std::unordered_set<std::string> unfinished_;       // tenants that may have an unfinished fan-out
  std::unordered_map<std::string, Detour> detours_;  // by tenant
  int narrow_batches_ = 0;                           // how many more are to take one row each
  std::optional<Suspect> suspect_;                   // the row of the current narrow batch
  Micros faulty_row_ = kNever;                       // the created_at of the last row that failed alone
  Micros faulty_row_failed_at_ = kLongAgo;

  // Of the open transaction.
  bool took_faulty_row_ = false;
  Stats new_stats_;
  std::vector<OutboxWatch::Turn> turns_begun_;
  std::vector<std::string> finished_;  // tenants that it has taken out of unfinished_
};

}  // namespace webhooks::pg
