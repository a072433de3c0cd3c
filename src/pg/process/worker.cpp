#include "pg/process/worker.h"

#include <malloc.h>

#include "pg/pipeline/policies.h"
#include "pg/shared/change_gate.h"
#include "pg/shared/durability.h"
#include "pg/shared/eviction.h"
#include "pg/store/findings.h"

namespace webhooks::pg {

namespace {

constexpr Micros kBreath = 250;                 // the longest that answers wait during a batch
constexpr Micros kRelayGap = 2 * kMillisecond;  // under a stream of small commits, so that batches grow

Micros clock() { return GetCurrentTimestamp(); }

}  // namespace

Worker::Worker(Slot& slot, Installation installation)
    : slot_(slot),
      installation_(std::move(installation)),
      counters_(counters_of(MyDatabaseId)),
      breathe_([this] {
        if (scheduler_.in_flight() > 0 && clock() - pumped_at_ >= kBreath) pump();
      }),
      may_sign_([this] { return mode_.delivery && is_current() && ConfigReloadPending == 0; }),
      started_at_(clock()),
      scheduler_(started_at_),
      tidied_at_(started_at_) {}

void Worker::run() {
  ChangeGate gate;
  while (!leaving_) {
    Micros next = turn();
    next = std::min(next, gate.tend(!is_current() && !standby_lags_, clock()));
    // While the relay rests, publishers are spared the signal and the end of the rest wakes the worker.
    const Micros rested = relaying_.next(kLongAgo);
    slot_.wake_wanted = rested <= clock();
    if (!slot_.wake_wanted) next = std::min(next, rested);
    next = std::min(next, relaying_.next(relay_due()));
    if (const Micros now = clock(); next > now) {
      call([] { pgstat_report_activity(STATE_IDLE, nullptr); });
      waiter_.wait(dispatcher_.senders().links(), next - now);
    }
    slot_.wake_wanted = false;
    serve_signals();
  }
  // What has been answered need not be sent again.
  if (!is_evicted(MyDatabaseId)) return;
  take(recording_, [&](Transaction& transaction) { recorder_.run(transaction, clock()); });
  take(counting_, [&](Transaction& transaction) { store_stats(transaction); });
}

// Gives each stage that is due its turn, and returns when the next one is.
Micros Worker::turn() {
  const auto when = [&](Step& step, const auto& due_at, const auto& work) {
    if (step.next(due_at()) > clock()) return;
    take(step, work);
    pump();
  };
  const auto if_so = [](bool condition) { return condition ? kLongAgo : kNever; };
  const auto changes_due = [&] { return if_so(!is_current()); };
  const auto sweep_due = [&] {
    return !mode_.relay.relay ? kNever : watch_.needs_sweep() ? kLongAgo : sweep_at_;
  };
  const auto read_due = [&] { return if_so(may_sign_() && scheduler_.wants_rows()); };
  const auto booking_due = [&] { return if_so(dispatcher_.needs_booking()); };
  const auto record_due = [&] { return recorder_.due_at(); };
  const auto count_due = [&] { return if_so(!stats_.empty()); };

  when(changing_, changes_due, [&](Transaction& t) { apply_changes(t); });
  if (keys_.tend(clock())) catalog_.forget_signers(clock());
  Micros next = dispatcher_.senders().tend(clock());
  when(sweeping_, sweep_due, [&](Transaction& t) { sweep(t); });
  relay_.pace(stamp());
  if (relaying_.next(relay_due()) <= clock()) {
    watch_.expect_snapshot();
    if (take(relaying_, [&](Transaction& t) { relay(t); }) == Step::Outcome::kFailed) relay_.failed(clock());
  }
  pump();
  when(reading_, read_due, [&](Transaction& t) { read_ahead(t); });
  when(booking_, booking_due, [&](Transaction& t) { dispatcher_.book(t); });
  when(recording_, record_due, [&](Transaction& t) { recorder_.run(t, clock()); });
  when(counting_, count_due, [&](Transaction& t) { store_stats(t); });
  if (mode_.active || mode_.fresh) {
    chores_.run(clock(), [&](Step& step, const auto& work) { take(step, work); });
    next = std::min(next, chores_.due_at());
  }
  publish_status(clock());

  return std::min({next, changing_.next(changes_due()), sweeping_.next(sweep_due()),
                   reading_.next(read_due()), booking_.next(booking_due()), recording_.next(record_due()),
                   counting_.next(count_due()), scheduler_.next_wakeup(), keys_.next_wakeup(),
                   ticked_at_ + kSecond});
}

Step::Outcome Worker::take(Step& step, const Step::Work& work) {
  return step.run(breathe_, [&](Transaction& transaction) {
    if (Installation::read() == installation_) return work(transaction);
    leaving_ = true;
    transaction.commit();
  });
}

// Whether memory reflects every change whose COMMIT has returned.
bool Worker::is_current() const { return changes_seen_ == counters_.changes && !reloaded_ && !leaving_; }

Micros Worker::relay_due() const { return is_current() ? watch_.next_work() : kNever; }

void Worker::pump() {
  dispatcher_.pump(may_sign_);
  pumped_at_ = clock();
}

Worker::Mode Worker::read_mode() const {
  static Query query("SELECT * FROM webhooks._worker_mode");
  Mode mode;
  query.each([&](Row& row) {
    mode.active = row.next<bool>() && settings.enabled;
    mode.fresh = row.next<bool>() && settings.enabled;
    mode.relay.restored_before = row.next(kLongAgo);
    mode.relay.relay = row.next<bool>() && (mode.active || mode.fresh);
    mode.relay.fan_out = row.next<bool>() && (mode.active || mode.fresh);
    mode.delivery = row.next<bool>() && mode.active;
    mode.relay.retention = row.next<Micros>();
  });
  mode.require_allowlist = settings.require_allowlist;
  return mode;
}

void Worker::apply_changes(Transaction& transaction) {
  static Query take_changes("SELECT * FROM webhooks._take_changes()");
  const std::uint64_t changes = counters_.changes;
  std::set<std::string, std::less<>> kinds;
  std::vector<std::string> ids;
  take_changes.each([&](Row& row) {
    kinds.insert(row.next<std::string>());
    if (auto id = row.next<std::string>(); !id.empty()) ids.push_back(std::move(id));
  });
  const Micros now = clock();
  const Mode mode = read_mode();
  if (!kinds.empty() || reloaded_) dispatcher_.recall();

  if (reloaded_ || kinds.contains("profiles") || mode.active != mode_.active) {
    scheduler_.configure(
        {settings.max_concurrency, settings.max_host_concurrency, settings.max_inflight_bytes});
    dispatcher_.senders().configure(mode.active || mode.fresh ? settings.senders : 0,
                                    load_policies(policy_problem_));
  }
  if (!loaded_ && mode.active) {
    forget_faults();
    dispatcher_.restore_bookings();
  }
  loaded_ |= mode.active;
  const bool bulk = ids.size() > 1000 || reloaded_;
  catalog_.load(std::move(ids), now);
  const bool switched = mode.active != mode_.active || mode.require_allowlist != mode_.require_allowlist;
  if (mode.active && switched) catalog_.load_all(now);
  if (kinds.contains("tenants")) catalog_.load_tenants(now);
  relay_.configure(mode.relay, now);
  transaction.commit();
  if (bulk) malloc_trim(0);  // what reading them took lies scattered among the subscriptions
  mode_ = mode;
  reloaded_ = false;

  // A test, a replay or a new key may have committed asynchronously. Until it is safe, nothing is signed.
  if (!kinds.empty()) changes_seen_.reset();
  if (!changes_seen_ && !await_durability()) return changing_.rest_until(clock() + 100 * kMillisecond);
  changes_seen_ = changes;
}

void Worker::relay(Transaction& transaction) {
  // The snapshot may show a commit that was made under new settings, such as a synchronous standby.
  if (ConfigReloadPending != 0) return transaction.commit();
  // The snapshot may show a subscription whose commit has not been counted yet, and an event that it must
  // get.
  static Query any_change("SELECT EXISTS (SELECT FROM webhooks._change)");
  const bool uncounted = counters_.changing > 0 || !is_current();
  // A restore tells nobody of the subscriptions that it brings.
  if ((uncounted && any_change.value<bool>()) || (mode_.fresh && !read_mode().fresh)) {
    changes_seen_.reset();
    return transaction.commit();
  }
  const Micros started = clock();
  undurable_ |= watch_.catch_up(GetActiveSnapshot(), stamp());
  if (undurable_ && !await_durability()) {
    relaying_.rest_until(clock() + 100 * kMillisecond);
    return transaction.commit();
  }
  undurable_ = false;
  // The longer a standby takes, the more each wait must cover.
  const Micros waited = has_synchronous_standby() ? clock() - started : 0;
  const int scale = static_cast<int>(std::min<Micros>(1 + waited / (8 * kMillisecond), 16));
  const bool streaming = started - relayed_at_ < kRelayGap;
  const bool full = relay_.run(transaction, scale, stamp());
  relayed_at_ = clock();
  if (streaming && !full) relaying_.rest_until(relayed_at_ + kRelayGap * 3 / 4);
}

// An event leaves the outbox only once it would survive a crash or a failover, so all that is queued may be
// sent.
bool Worker::await_durability() {
  const XLogRecPtr end = flush_wal();
  const Micros deadline = clock() + kSecond;
  while ((standby_lags_ = !standby_has(end)) && clock() < deadline && !is_evicted(MyDatabaseId)) {
    waiter_.wait(dispatcher_.senders().links(), kMillisecond);
    check_for_interrupts();
    pump();
  }
  return !standby_lags_;
}

void Worker::sweep(Transaction& transaction) {
  const Micros started = clock();
  const bool complete = watch_.sweep(transaction, stamp());
  transaction.commit();
  sweep_cost_ += clock() - started;
  if (complete) sweep_at_ = clock() + std::max(kSecond, 200 * std::exchange(sweep_cost_, 0));
}

void Worker::read_ahead(Transaction& transaction) {
  for (int round = 0; round < 8 && scheduler_.wants_rows(); ++round) {
    StoredQueue queue(transaction);
    scheduler_.read(queue, clock());
    transaction.breathe();
  }
  transaction.commit();
}

void Worker::store_stats(Transaction& transaction) {
  const Micros started = clock();
  const Stats part = stats_.split();
  try {
    part.store();
    transaction.commit();
  } catch (const Error&) {
    stats_.merge(part);
    throw;
  }
  counting_.rest_until(clock() + std::max(stats_.empty() ? kSecond / 4 : 0, 30 * (clock() - started)));
}

void Worker::serve_signals() {
  try {
    check_for_interrupts();
  } catch (const Error&) {
    roll_back();  // a cancel that found no statement
  }
  leaving_ |= is_evicted(MyDatabaseId);
  if (!reload_if_asked()) return;
  reloaded_ = true;
  keys_.read_again();
  chores_.hurry();
}

void Worker::publish_status(Micros now) {
  if (ticked_at_ + kSecond <= now) {
    ticked_at_ = now;
    call([] { pgstat_report_stat(true); });
    if (!mode_.active && settings.enabled) changes_seen_.reset();  // a restore may be under way
  }
  if (tidied_at_ + kMinute <= now) {
    scheduler_.forget_idle(tidied_at_ = now);
    malloc_trim(0);  // or the process would stay as large as its busiest moment made it
  }

  WorkerStatus status{};
  status.pid = MyProcPid;
  status.started_at = started_at_;
  status.heartbeat_at = now;
  status.in_flight = scheduler_.in_flight();
  status.bytes = scheduler_.bytes();
  for (const Step* step :
       {&counting_, &sweeping_, &relaying_, &booking_, &reading_, &recording_, &changing_}) {
    if (!step->problem().empty()) set_text(status.problem, step->problem());
  }
  if (standby_lags_) set_text(status.problem, "waiting for the synchronous standby");
  if (!reloaded_ && !mode_.active && !mode_.fresh) {
    set_text(status.problem, settings.enabled
                                 ? "this database is a copy: run webhooks.activate() to let it send"
                                 : "webhooks.enabled is off");
  }
  set_text(status.sender_problem, policy_problem_);
  dispatcher_.senders().describe(status);
  set_text(status.keyring_problem, keys_.problem());
  set_text(status.cleanup_problem, chores_.problem());
  slot_.set_status(status);
}

}  // namespace webhooks::pg
