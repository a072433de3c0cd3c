#pragma once

// What backends, the launcher and the workers tell each other through shared memory.

#include "core/time.h"
#include "pg/support/postgres.h"
#include "pg/support/settings.h"

namespace webhooks::pg {

// Says that a transaction which is about to commit has published for `tenant`, and that none of those rows is
// due before `from`.
struct Note {
  TransactionId xid;
  bool durable;  // whether its commit is already durable when it becomes visible
  Micros from;
  std::string tenant;  // empty if it has published for too many tenants to list
};

struct WorkerStatus {
  using Text = std::array<char, 384>;
  int pid;
  Micros started_at;
  Micros heartbeat_at;
  int in_flight;
  std::int64_t bytes;
  std::array<int, kMaxSenders + 1> sender_pids;
  int sender_restarts;
  bool at_max_rate;
  Text problem;
  Text confinement;
  Text sender_problem;
  Text keyring_problem;
  Text cleanup_problem;
};

void set_text(WorkerStatus::Text& field, const std::string& text);

// The part of shared memory that belongs to one database's worker. The launcher assigns it.
class WorkerArea {
 public:
  std::atomic<Oid> database;
  std::atomic<Latch*> latch;
  std::atomic<bool> listening;    // the worker wants publishers' notes
  std::atomic<bool> wake_wanted;  // false while the worker needs no signal from publishers
  std::atomic<bool> no_extension;
  std::atomic<bool> wants_collector;
  std::atomic<bool> only_looks;        // the worker is to look for the extension and exit
  std::atomic<std::uint64_t> endings;  // counts publishers' transactions as they end

  void initialize();
  void reset(Oid new_database);
  void wake() const;

  // Only one worker can claim an area, and none once the launcher has closed it.
  bool claim(Oid for_database);
  void leave();
  bool close();  // false while a worker has it

  void add_note(TransactionId xid, bool durable, Micros from, std::string_view tenant);
  // Only for the area's worker. False if some notes were lost, because they did not fit.
  bool take_notes(std::vector<Note>& notes);

  WorkerStatus status();
  void set_status(const WorkerStatus& status);

 private:
  enum class Use : std::uint8_t { kClosed, kOpen, kClaimed };

  struct NoteBuffer {
    bool overflowed;
    std::size_t used;
    std::array<char, std::size_t{64} << 10> bytes;
  };

  std::atomic<Use> use_;
  slock_t status_lock_;
  WorkerStatus status_;
  // Committing transactions fill one buffer while the worker reads the other. So the worker holds their lock
  // only to swap the two.
  slock_t notes_lock_;
  std::size_t filling_;
  std::array<NoteBuffer, 2> notes_;
};

// A database has these even while it has no area. Two databases may share one set, and then each is sometimes
// checked for a change that was the other's.
struct Counters {
  std::atomic<int> changing;  // transactions with _change rows that may be visible but not yet counted
  std::atomic<std::uint64_t> changes;
  std::atomic<std::uint64_t> installs;          // transactions that have created or altered the extension
  std::atomic<std::uint64_t> installs_handled;  // how many of those the launcher has acted on
};

struct Shared {
  alignas(64) std::atomic<Micros> last_stamp;
  alignas(64) std::atomic<Micros> clock_floor;
  alignas(64) std::atomic<Latch*> launcher;
  // The max_worker_processes that would serve every database, or 0 if all are served.
  std::atomic<int> processes_needed;
  std::array<Counters, 64> counters;
};

void request_shared_memory();

// Throws Error unless the library was preloaded.
Shared& shared();
std::span<WorkerArea> areas();
WorkerArea* find_area(Oid database);
Counters& counters_of(Oid database);
void wake_launcher();

}  // namespace webhooks::pg
