#include "pg/process/worker.h"

#include <malloc.h>

#include "pg/shared/change_gate.h"
#include "pg/shared/eviction.h"
#include "pg/store/findings.h"
#include "pg/store/queue.h"

namespace webhooks::pg {

namespace {

Micros now_if(bool condition) { return condition ? kLongAgo : kNever; }

}  // namespace

Worker::Worker(WorkerArea& area, Installation installation)
    : area_(area), installation_(std::move(installation)) {
  for (const CleanupTask& task : cleanup_tasks()) cleanups_.emplace_back(task);
  steps_ = make_steps();
}

// In the order of an event's trip. Dispatching is no step, as it needs no transaction.
std::vector<Step> Worker::make_steps() {
  std::vector<Step> steps;
  const auto add = [&](Step::Definition definition) { steps.emplace_back(std::move(definition)); };
  add({"reading changes", [this] { return changes_.due_at(); },
       [this](Transaction& t) { changes_.apply(t); }});
  add({"sweeping the outbox",
       [this] { return changes_.mode().relay ? std::min(now_if(watch_.needs_sweep()), sweep_at_) : kNever; },
       [this](Transaction& t) { sweep(t); }});
  add({"relaying", [this] { return relay_step_.due_at(); }, [this](Transaction& t) { relay_step_.run(t); },
       [this](bool by_error) { relay_step_.rolled_back(by_error); }, false,
       [this] { return relay_.has_faulty_row(current_time()); }});
  add({"reading the queue", [this] { return now_if(changes_.may_sign() && scheduler_.wants_rows()); },
       [this](Transaction& t) { read_queue(t); }});
  add({"booking rate limits", [this] { return now_if(dispatcher_.has_unsaved_bookings()); },
       [this](Transaction& t) { dispatcher_.save_bookings(t); }});
  add({"recording", [this] { return recorder_.due_at(); }, [this](Transaction& t) { recorder_.run(t); }});
  add({"counting", [this] { return stats_.empty() ? kNever : store_stats_at_; },
       [this](Transaction& t) { store_stats(t); }});
  for (Cleanup& cleanup : cleanups_) {
    add({cleanup.activity(),
         [this, &cleanup] { return changes_.may_work() ? cleanup.due_at() : kNever; },
         [&cleanup](Transaction& t) { cleanup.run(t); },
         {},
         true});
  }
  return steps;
}

void Worker::run() {
  ChangeGate gate;
  while (!leaving_) {
    if (keys_.tend(current_time())) subscriptions_.forget_signers(current_time());
    dispatcher_.dispatch();
    for (Step& step : steps_) {
      if (step.due_at() <= current_time()) run_step(step);
    }
    const Micros senders_due_in = dispatcher_.senders().tend();
    const Micros now = current_time();
    tick(now);
    area_.set_status(status());
    const bool collects = changes_.mode().active && changes_.mode().has_sources;
    if (area_.wants_collector.exchange(collects) != collects) wake_launcher();
    wait_until(
        std::min({now + senders_due_in, ticked_at_ + kSecond, keys_.next_wakeup(), scheduler_.next_wakeup(),
                  gate.tend(!changes_.is_current() && !durability_.standby_lags(), now)}));
    serve_signals();
  }
  // When the worker steps aside for a command, it first records the results that it has, so that those
  // deliveries are not sent again.
  if (!is_evicted(MyDatabaseId)) return;
  Step last({"recording", {}, [this](Transaction& t) {
               save_stats(std::exchange(stats_, {}));
               recorder_.run(t);
             }});
  run_step(last);
}

void Worker::run_step(Step& step) {
  // If the extension has been updated or recreated, its SQL may no longer be what this library expects, so
  // the worker leaves.
  step.run([this] { dispatcher_.keep_sending(); },
           [this] {
             const bool same = Installation::read() == installation_;
             leaving_ |= !same;
             return same;
           });
  dispatcher_.dispatch();
}

void Worker::wait_until(Micros next) {
  // While the relay rests, publishers are spared the signal and the end of the rest wakes the worker. The
  // flag is set before the steps are asked, so a commit is either seen by them or sets the latch.
  area_.wake_wanted = relay_step_.rests_until() <= current_time();
  if (!area_.wake_wanted) next = std::min(next, relay_step_.rests_until());
  for (const Step& step : steps_) next = std::min(next, step.due_at());
  if (const Micros now = current_time(); next > now && !leaving_) {
    call([] { pgstat_report_activity(STATE_IDLE, nullptr); });
    dispatcher_.senders().wait(next - now);
  }
  area_.wake_wanted = false;
}

void Worker::sweep(Transaction& transaction) {
  const Micros started = steady_clock();
  const bool complete = watch_.sweep(transaction, stamp());
  transaction.commit();
  // However many tenants have rows, sweeping takes at most half a percent of the time.
  sweep_at_ = current_time() + std::max(complete ? kSecond : 0, 200 * (steady_clock() - started));
}

void Worker::read_queue(Transaction& transaction) {
  for (int round = 0; round < 8 && scheduler_.wants_rows(); ++round) {
    Queue queue(transaction);
    scheduler_.read(queue, current_time());
    transaction.keep_sending();
  }
  transaction.commit();
}

void Worker::store_stats(Transaction& transaction) {
  const Micros started = steady_clock();
  const Stats part = stats_.split();
  try {
    save_stats(part);
    transaction.commit();
  } catch (const Error&) {
    stats_.merge(part);
    throw;
  }
  // However many tenants are busy, counting takes at most a thirtieth of the time.
  store_stats_at_ =
      current_time() + std::max(stats_.empty() ? kSecond / 4 : 0, 30 * (steady_clock() - started));
}

void Worker::serve_signals() {
  try {
    check_for_interrupts();
  } catch (const Error&) {
    roll_back();  // a cancel that found no statement
  }
  leaving_ |= is_evicted(MyDatabaseId);
  if (!reload_if_asked()) return;
  changes_.settings_reloaded();
  keys_.read_again();
  for (Cleanup& cleanup : cleanups_) cleanup.settings_reloaded();
}

// What is done once a second, and once a minute.
void Worker::tick(Micros now) {
  if (ticked_at_ + kSecond > now) return;
  ticked_at_ = now;
  call([] { pgstat_report_stat(true); });
  changes_.look_for_restore();
  if (tidied_at_ + kMinute > now) return;
  scheduler_.forget_idle(tidied_at_ = now);
  malloc_trim(0);  // or the process would stay as large as its busiest moment made it
}

WorkerStatus Worker::status() {
  WorkerStatus status{};
  status.pid = MyProcPid;
  status.started_at = started_at_;
  status.heartbeat_at = wall_clock();
  status.in_flight = scheduler_.in_flight();
  status.bytes = scheduler_.bytes();
  status.at_max_rate = settings.max_rate > 0 && (scheduler_.is_at_max_rate(current_time()) ||
                                                 relay_step_.is_at_max_rate(current_time()));
  // Each field shows the first problem that it is given.
  const auto show = [](WorkerStatus::Text& field, const std::string& problem) {
    if (field[0] == '\0' && !problem.empty()) set_text(field, problem);
  };
  show(status.problem, changes_.why_idle());
  show(status.problem, durability_.standby_lags() ? "waiting for the synchronous standby" : "");
  for (const Step& step : steps_)
    show(step.is_cleanup() ? status.cleanup_problem : status.problem, step.problem());
  show(status.keyring_problem, keys_.problem());
  show(status.sender_problem, changes_.policy_problem());
  dispatcher_.senders().describe(status);
  return status;
}

}  // namespace webhooks::pg
