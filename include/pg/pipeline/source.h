#pragma once

// Collecting from one source. Its invariants:
//
// - A row is deleted there only when it is durable here, on the synchronous standby too. After any failure
//   the rest is collected again, and the relay drops a repeat by its id.
// - Nothing here waits. Each call of tend() does what is ready, and at most one batch.
// - One call is under way at a time, and a batch is deleted before the next listing.
// - The sources share the collector's memory. One that is slow holds up the others' large batches for a
// second at
//   most, and their small ones not at all.

#include "core/listing.h"
#include "pg/pipeline/master_keys.h"
#include "pg/store/source_calls.h"
#include "pg/store/sources.h"
#include "pg/store/transaction.h"

namespace webhooks::pg {

class Source {
 public:
  // Runs the work in a local transaction and commits it, or else rolls back and throws.
  using InTransaction =
      std::function<void(const char* activity, const std::function<void(Transaction&)>& work)>;

  // The bytes of payloads for which libpq holds memory.
  struct Load {
    std::int64_t fetching = 0;  // of a batch that is on its way
    std::int64_t buffered = 0;  // of a large row that the connection has carried, as its buffer never shrinks
  };
  using TotalLoad = std::function<Load()>;  // of all sources

  Source(StoredSource stored, MasterKeys& keys, InTransaction in_transaction, TotalLoad total_load);

  void tend();
  // When tend() has work even if the socket stays silent, by the steady clock.
  [[nodiscard]] Micros due_at() const;
  [[nodiscard]] const std::optional<Remote>& remote() const { return remote_; }
  [[nodiscard]] Load load() const;

  // After rewrap.
  void reseal(std::string sealed_conninfo) { stored_.sealed_conninfo = std::move(sealed_conninfo); }

 private:
  using OnAnswer = void (Source::*)(const RemoteRows& rows);

  void advance();
  void connect();
  void make_next_call();
  [[nodiscard]] bool may_fetch() const;
  void fetch();
  [[nodiscard]] bool should_free_buffer() const;
  void send(const SourceCall& call, OnAnswer on_answer);

  void claimed(const RemoteRows& rows);
  void polled(const RemoteRows& rows);
  void listed(const RemoteRows& rows);
  void fetched(const RemoteRows& rows);
  void settled(const RemoteRows& rows);
  void surveyed(const RemoteRows& rows);

  void note_success();
  void set_state(const char* state, std::string error);
  void fail(const char* state, const std::string& error);
  void save_status_if_due();

  StoredSource stored_;
  MasterKeys& keys_;
  InTransaction in_transaction_;
  TotalLoad total_load_;

  std::optional<Remote> remote_;
  std::string password_;
  Micros timeout_ = 0;
  int patience_ = 1;  // doubles the timeout after each one, so that a source that is merely slow gets through
  Micros connect_at_ = kLongAgo;
  Micros rest_ = 0;

  // What starts afresh after a failure. Times are by the steady clock.
  struct Progress {
    bool claimed = false;
    bool idle = false;  // it is connected, and no call is under way
    OnAnswer on_answer = nullptr;
    Micros sent_at = 0;
    Micros slowest_answer = 0;
    Listing listing;
    std::vector<Listing::Key> batch;  // taken from the listing, and waiting for memory
    Load load;
    bool may_list = false;  // a round of listing is under way
    bool just_listed = false;
    bool more_waits = false;  // as this round has shown
    bool found_rows = false;
    bool has_backlog = false;  // more waits than is listed
    Micros round_cost = 0;
    Micros poll_at = kLongAgo;
    Micros sure_round_at = kLongAgo;  // whatever the probe says
    // While a round over all tenants is slow, most rounds look only at those with rows after `recent_seq`.
    bool rounds_are_slow = false;
    bool is_narrow = false;
    std::int64_t recent_seq = 0;  // the source's last one, half a second to a second ago
    std::int64_t next_recent_seq = 0;
    Micros next_recent_at = kLongAgo;
    Activity activity;
    Micros active_until = kLongAgo;
    std::vector<Receipt> receipts;  // that the source has yet to act on
    bool must_settle = false;
    XLogRecPtr stored_up_to = InvalidXLogRecPtr;
    Micros stored_at = 0;
    Micros survey_at = kLongAgo;
    bool has_caught_up = false;  // the listing has been empty since the last survey
  };
  Progress progress_;

  SourceStatus status_;
  SourceStatus saved_;
  std::string refusal_;  // as the latest survey has it
  Micros seen_at_ = kLongAgo;
  Micros saved_seen_at_ = kLongAgo;
  Micros saved_at_ = 0;
};

}  // namespace webhooks::pg
