// The collector process. It runs in a database that has sources, and moves their events into its outbox.

#include <malloc.h>

#include "pg/pipeline/source.h"
#include "pg/process/session.h"
#include "pg/process/step.h"
#include "pg/shared/clock.h"
#include "pg/shared/collector_lock.h"
#include "pg/shared/eviction.h"
#include "pg/shared/memory.h"
#include "pg/store/administration.h"

namespace webhooks::pg {

namespace {

// Nobody wakes the collector. This often it looks for changes, for an eviction and for timeouts.
constexpr Micros kLongestWait = 100 * kMillisecond;

class Collector {
 public:
  explicit Collector(Installation installation) : installation_(std::move(installation)) {}

  // Returns when there is nothing to collect from, or to step aside.
  void run() {
    while (!leaving_ && !is_evicted(MyDatabaseId)) {
      keys_.tend(current_time());
      if (reading_.due_at() <= current_time()) reading_.run([] {}, [this] { return is_still_installed(); });
      for (auto& [id, source] : sources_) {
        // Nothing may be taken from a source once its removal has committed.
        if (!leaving_ && is_current()) source.tend();
      }
      try {
        wait();
      } catch (const Error&) {
        roll_back();  // a cancel that found no statement
      }
      if (reload_if_asked()) {
        keys_.read_again();
        seen_.reset();
      }
    }
  }

 private:
  [[nodiscard]] bool is_current() const { return seen_ == counters_.changes; }

  // The SQL of another version, or of another installation, may mean anything.
  bool is_still_installed() {
    leaving_ |= Installation::read() != installation_;
    return !leaving_;
  }

  void read_changes(Transaction& transaction) {
    const std::uint64_t counted = counters_.changes;
    transaction.refresh();
    const bool collects = settings.enabled && read_mode().active;
    std::vector<StoredSource> stored = collects ? read_sources() : std::vector<StoredSource>();
    transaction.commit();
    seen_ = counted;
    leaving_ = stored.empty();
    std::erase_if(sources_, [&](const auto& entry) {
      return std::ranges::find(stored, entry.first, &StoredSource::id) == stored.end();
    });
    for (const StoredSource& each : stored) {
      sources_
          .try_emplace(each.id, each, keys_, std::bind_front(&Collector::in_transaction, this),
                       std::bind_front(&Collector::total_load, this))
          .first->second.reseal(each.sealed_conninfo);
    }
  }

  [[nodiscard]] Source::Load total_load() const {
    Source::Load total;
    for (const auto& [id, source] : sources_) {
      const Source::Load load = source.load();
      total.fetching += load.fetching;
      total.buffered += load.buffered;
    }
    return total;
  }

  void in_transaction(const char* activity, const std::function<void(Transaction&)>& work) {
    try {
      Transaction transaction(activity, [] {});
      if (!is_still_installed()) throw Error(ERRCODE_UNDEFINED_OBJECT, "the extension has changed", "");
      work(transaction);
      transaction.commit();
    } catch (const std::exception&) {
      roll_back();
      throw;
    }
  }

  void wait() {
    const Micros now = steady_clock();
    Micros timeout = std::min(kLongestWait, std::max<Micros>(keys_.next_wakeup(), 0) - current_time());
    std::vector<std::pair<int, int>> sockets;
    if (!is_current()) timeout = std::min(timeout, std::max<Micros>(reading_.due_at(), 0) - current_time());
    for (const auto& [id, source] : sources_) {
      if (!is_current()) break;
      timeout = std::min(timeout, std::max(source.due_at(), now) - now);
      if (const auto& remote = source.remote(); remote && remote->socket() >= 0) {
        sockets.emplace_back(remote->socket(),
                             WL_SOCKET_READABLE | (remote->wants_to_write() ? WL_SOCKET_WRITEABLE : 0));
      }
    }
    const int size = static_cast<int>(sockets.size()) + 2;
    call([&] {
      pgstat_report_activity(STATE_IDLE, nullptr);
#if PG_VERSION_NUM >= 170000
      WaitEventSet* events = CreateWaitEventSet(nullptr, size);
#else
      WaitEventSet* events = CreateWaitEventSet(TopMemoryContext, size);
#endif
      AddWaitEventToSet(events, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, nullptr);
      AddWaitEventToSet(events, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, nullptr, nullptr);
      for (const auto& [socket, wanted] : sockets)
        AddWaitEventToSet(events, wanted, socket, nullptr, nullptr);
      WaitEvent event;
      const Micros milliseconds = (std::max<Micros>(timeout, 0) + kMillisecond - 1) / kMillisecond;
      WaitEventSetWait(events, milliseconds, &event, 1, PG_WAIT_EXTENSION);
      FreeWaitEventSet(events);
      ResetLatch(MyLatch);
      CHECK_FOR_INTERRUPTS();
    });
  }

  const Installation installation_;
  Counters& counters_ = counters_of(MyDatabaseId);
  std::optional<std::uint64_t> seen_;  // the count of changes that `sources_` reflects
  Step reading_{{"reading the sources", [this] { return is_current() ? kNever : kLongAgo; },
                 [this](Transaction& transaction) { read_changes(transaction); }}};
  MasterKeys keys_;
  std::map<std::string, Source> sources_;  // by id
  bool leaving_ = false;
};

void collect(Oid database) {
  if (is_evicted(database)) return;
  Installation installation = connect_to(database);
  if (installation.version != WEBHOOKS_VERSION || !become_collector()) return;
  // Batches reuse their memory, while that of one large payload goes back to the kernel.
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
  mallopt(M_MMAP_THRESHOLD, 3 << 20);
  Collector(std::move(installation)).run();
}

}  // namespace

}  // namespace webhooks::pg

extern "C" PGDLLEXPORT void webhooks_collector_main(Datum database) {
  webhooks::pg::handle_signals();
  webhooks::pg::guard([&] { webhooks::pg::collect(DatumGetObjectId(database)); });
}
