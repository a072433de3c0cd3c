#pragma once

#include "pg/pipeline/fanout.h"
#include "pg/pipeline/outbox_watch.h"

namespace webhooks::pg {

// Moves events out of the outbox and fans them out. Tenants take short turns, so that neither a bulk
// insert nor an event with many subscribers sits in front of another tenant's event.
class Relay {
 public:
  struct Rules {
    bool relay = false;
    bool fan_out = false;
    Micros restored_before = kLongAgo;  // older rows came from a dump, and wait for activation
    Micros retention = kNever;
    bool operator==(const Rules&) const = default;
  };

  Relay(OutboxWatch& watch, const Catalog& catalog, Scheduler& scheduler, Stats& stats)
      : watch_(watch), catalog_(catalog), scheduler_(scheduler), stats_(stats) {}

  // Needs a transaction.
  void configure(const Rules& rules, Micros now);

  // Puts off the tenants that have enough to send for now.
  void pace(Micros now);
  // Commits. `scale` multiplies the usual amount of work. True if it did that much.
  bool run(Transaction& transaction, int scale, Micros now);
  // After run() has thrown: narrows the batches until the row at fault is found, then steps over it.
  void failed(Micros now);

 private:
  struct Batch;
  struct Rest {
    OutboxWatch::Turn turn;
    Micros until = kNever;
    bool unfanned = false;
  };
  // Rows that were passed over, locked or failing. Later rows of their ordering keys are passed over too,
  // until the tenant is read again from the first.
  struct Detour {
    Position from;
    Micros ends_at;
    std::set<std::string, std::less<>> keys;
  };

  void pass_over(const OutboxWatch::Turn& row, std::string_view key, Micros now);
  [[nodiscard]] bool is_passed_over(const std::string& tenant, std::string_view key) const;
  void end_detours(Micros now);
  bool resume_fan_out(Batch& batch, const std::string& tenant);
  void relay_rows(Batch& batch, Rest& rest, Micros now);
  static bool is_repeat(Batch& batch, const Tuple& row);
  void relay_row(Batch& batch, Rest& rest, const Tuple& row);

  OutboxWatch& watch_;
  const Catalog& catalog_;
  Scheduler& scheduler_;
  Stats& stats_;
  Rules rules_;
  Micros last_event_at_ = kLongAgo;
  std::unordered_set<std::string> unfanned_;  // tenants with rows in _fanout
  int careful_ = 0;                           // batches still to be run one row at a time
  std::optional<OutboxWatch::Turn> suspect_;
  std::string suspect_key_;
  std::unordered_map<std::string, Detour> detours_;  // by tenant
};

}  // namespace webhooks::pg
