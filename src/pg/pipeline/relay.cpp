#include "pg/pipeline/relay.h"

#include "core/event_type.h"
#include "pg/shared/clock.h"
#include "pg/support/settings.h"

namespace webhooks::pg {

namespace {

constexpr int kTurnsInBatch = 16;  // at most, for tenants that have a backlog
// The most by which a fan-out may overrun its turn, and the most that is taken from the tenant's later turns.
constexpr int kLargestOverrun = 128;
constexpr int kBytesPerDelivery = 8192;

// The outbox's constraint has checked this already, unless it was dropped for a while.
void check(const Event& event) {
  if (!event.payload)
    throw Error(ERRCODE_NOT_NULL_VIOLATION, "a row of the outbox has no payload", "Delete the row.");
  check_text("id", event.id);
  check_text("version", event.version);
  check_type(event.type);
}

}  // namespace

struct Relay::Batch {
  Transaction& transaction;
  EventStore events;
  FanOut fan_out;
  Micros now;
  Micros wall_time;  // which deliver_at refers to
  int size;
  int turn_left = 0;
  int repeats = 0;                        // in this turn
  std::unordered_set<std::string> ids{};  // of this turn's events, which the store does not see yet

  // Splitting a fan-out over turns costs extra writes, so a small one may overrun its turn instead.
  [[nodiscard]] int most_fan_out() const { return std::max(turn_left, std::min(4 * size, kLargestOverrun)); }
};

void Relay::configure(const Rules& rules, Micros now) {
  if (rules == rules_) return;
  last_event_at_ = std::max(last_event_at_, newest_event());
  for (const std::string& tenant : tenants_with_unfinished_fan_out(rules.restored_before)) {
    unfinished_.insert(tenant);
    watch_.wake({tenant, {}}, now);
  }
  if (rules.restored_before != rules_.restored_before)
    watch_.listen(false);  // so that it looks at every row again
  watch_.listen(rules.relay);
  rules_ = rules;
}

void Relay::sort_turns(Micros now) {
  for (const std::string& tenant : scheduler_.take_wanting_tenants())
    watch_.move(tenant, Line::kAhead, Line::kBacklog);
  // Under max_rate, priority for deliveries that would only wait would take the rate from those that can go.
  for (const OutboxWatch::Turn& turn :
       watch_.turns(Line::kPriority, now, settings.max_rate > 0 ? kBatch : 0)) {
    if (scheduler_.has_enough(turn.tenant, now)) watch_.move(turn.tenant, Line::kPriority, Line::kAhead);
  }
  for (bool sorted = false; !sorted;) {
    sorted = true;
    for (const OutboxWatch::Turn& turn : watch_.turns(Line::kBacklog, now, kTurnsInBatch)) {
      if (scheduler_.has_enough(turn.tenant, now)) {
        watch_.move(turn.tenant, Line::kBacklog, Line::kAhead);
        sorted = false;
      } else if (deliveries_.is_catching_up(turn.tenant, now)) {
        watch_.end_turn(turn, now + 2 * kMillisecond);
      }
    }
  }
}

bool Relay::take_batch(Transaction& transaction, int size, Line line, Micros now) {
  suspect_.reset();
  end_detours(now);
  if (seeks_fault()) size = 1;
  auto first = watch_.turns(Line::kPriority, now, size);
  // The search for a faulty row allows one turn in a batch.
  const bool only_first = line == Line::kPriority || (seeks_fault() && !first.empty());
  auto others = watch_.turns(line, now, only_first ? 0 : kTurnsInBatch * std::max(size / kBatch, 1));
  if (first.empty() && others.empty()) return false;

  Batch batch{transaction,
              EventStore(transaction),
              FanOut{transaction, subscriptions_, deliveries_, new_stats_, now - rules_.retention},
              now,
              wall_clock(),
              size};
  // The others get at least half, or a stream of turns with priority could starve them.
  const int half = (size + 1) / 2;
  int done = take_turns(batch, std::move(first), others.empty() ? size : half);
  done += take_turns(batch, std::move(others), std::max(size - done, half));
  return done >= size || watch_.due_at(Line::kBacklog) <= now;
}

// Divides the work by the tenants' weights, and returns how much was done. An event cannot be taken in part,
// so a turn may overrun its share, and the tenant's next turns are then shorter.
int Relay::take_turns(Batch& batch, std::vector<OutboxWatch::Turn> turns, int work) {
  const auto weight_of = [&](const OutboxWatch::Turn& turn) {
    return std::min(subscriptions_.weight_of(turn.tenant), kTurnsInBatch);
  };
  int weights = 0;
  for (const OutboxWatch::Turn& turn : turns) weights += weight_of(turn);
  int done = 0;
  for (OutboxWatch::Turn& turn : turns) {
    if (done >= work) break;
    const int share = std::max(work / std::min(weights, kTurnsInBatch), 1) * weight_of(turn);
    const int granted = batch.turn_left = seeks_fault() ? 1 : share - turn.debt;
    turns_begun_.push_back(turn);
    if (granted > 0) {
      take_turn(batch, turn);
    } else {
      turn.debt -= share;
      watch_.end_turn(turn, batch.now);
    }
    done += granted - batch.turn_left + 1;
  }
  return done;
}

void Relay::take_turn(Batch& batch, OutboxWatch::Turn& turn) {
  const std::string& tenant = turn.tenant;
  const int granted = batch.turn_left;
  Micros next_at = kNever;
  if (awaits_fan_out(tenant)) resume_fan_outs(batch, tenant);
  if (rules_.relay && !awaits_fan_out(tenant)) next_at = take_events(batch, turn);
  // If the turn got nothing done, the rows of its fan-outs are locked, so the next turn waits a little.
  if (awaits_fan_out(tenant)) next_at = batch.now + (batch.turn_left == granted ? 100 * kMillisecond : 0);
  turn.debt = std::clamp(-batch.turn_left, 0, kLargestOverrun);
  turn.priority -= granted - batch.turn_left;
  watch_.end_turn(turn, std::max(next_at, batch.now));
}

// A tenant's events fan out in order, so its new ones wait for an unfinished one.
bool Relay::awaits_fan_out(const std::string& tenant) const {
  return rules_.fan_out && unfinished_.contains(tenant);
}

void Relay::resume_fan_outs(Batch& batch, const std::string& tenant) {
  constexpr int kCostOfEvent = 4;
  const Micros since = rules_.restored_before;  // a restored event waits for its subscriptions
  for (const auto& [at, after] : unfinished_fan_outs(tenant, since, batch.turn_left / kCostOfEvent + 1)) {
    if (batch.turn_left <= 0) break;
    FanOut::Progress progress;
    if (const auto event = batch.events.find(at); event && event->payload) {
      progress = batch.fan_out.run(tenant, *event, after, batch.most_fan_out());
    }
    batch.turn_left -= progress.work + kCostOfEvent;
    count_ += progress.made;
    if (advance_fan_out(tenant, at, progress.made, progress.resume_after))
      new_stats_.add(tenant, Count::kUnmatched);
    batch.transaction.keep_sending();
    if (progress.resume_after) return;
  }
  if (has_unfinished_fan_out(tenant, since)) return;
  unfinished_.erase(tenant);
  finished_.push_back(tenant);
}

// Moves the turn's position on, and returns when the row there is due; kNever at the end of the tenant's
// rows.
Micros Relay::take_events(Batch& batch, OutboxWatch::Turn& turn) {
  const std::string& tenant = turn.tenant;
  const OutboxPosition start = turn.from;
  OutboxPosition next{kNever};
  batch.ids.clear();
  batch.repeats = 0;
  int passed = 0;
  for (OutboxCursor cursor(batch.transaction, tenant, start); cursor.next();) {
    turn.from = cursor.position();
    // A turn always gets past its first position. That may hold a deleted row, and turns that stopped there
    // would never make progress.
    const bool spent = batch.turn_left <= 0 && turn.from > start;
    if (turn.from.relay_at > batch.now || spent || awaits_fan_out(tenant)) {
      next = std::min(next, turn.from);
      break;
    }
    auto event = cursor.event();
    if (event && event->published() < rules_.restored_before) event.reset();
    const std::string_view key = event ? event->ordering_key.value_or("") : "";
    if (event && narrow_batches_ > 0) suspect_ = {turn, std::string(key)};
    if (const Micros early_by = event ? event->deliver_at.value_or(0) - batch.wall_time : 0; early_by > 0) {
      // The event is scheduled for later. relay_at is on the worker's clock, which after a step back is ahead
      // of the wall clock by a shrinking amount. Waiting at least half of the remaining time keeps the row
      // from coming up again at once.
      const OutboxPosition later{std::max(*event->deliver_at, batch.now + early_by / 2), event->created_at};
      if (cursor.postpone(later.relay_at)) next = std::min(next, later);
      --batch.turn_left;
      ++count_;
    } else if (!event || is_passed_over(tenant, key) || !take_event(batch, cursor, tenant, *event)) {
      pass_over(turn, key, batch.now);  // the sweep comes back for it
      if (++passed % 8 == 0) --batch.turn_left;
    }
    batch.transaction.keep_sending();
  }
  if (batch.repeats > 0) count_repeats(tenant, batch.repeats);
  new_stats_.add(tenant, Count::kRepeats, batch.repeats);
  if (next.relay_at != kNever) turn.from = next;
  return next.relay_at;
}

// False if another transaction has locked the row, or is storing an event with its id.
bool Relay::take_event(Batch& batch, OutboxCursor& cursor, const std::string& tenant, Event& event) {
  check(event);
  const EventStore::IdUse use = batch.events.use_of_id(event);
  if (use == EventStore::IdUse::kContested || !cursor.remove()) return false;
  ++count_;
  took_faulty_row_ |= event.created_at == faulty_row_;
  batch.turn_left -= 1 + static_cast<int>(event.payload.size() / kBytesPerDelivery);
  if (use == EventStore::IdUse::kTaken || !batch.ids.emplace(event.id).second) {
    ++batch.repeats;
  } else {
    store_and_fan_out(batch, tenant, event);
  }
  return true;
}

void Relay::store_and_fan_out(Batch& batch, const std::string& tenant, Event& event) {
  event.at = last_event_at_ = std::max(last_event_at_ + 1, stamp());
  if (event.published() <= clock_behind_until_ && event.due() == event.published())
    event.published_at = event.at;
  FanOut::Progress progress{0, 0, ""};
  if (rules_.fan_out) progress = batch.fan_out.run(tenant, event, "", batch.most_fan_out());
  batch.turn_left -= std::max(progress.work - 1, 0);
  count_ += std::max(progress.made - 1, 0);
  batch.events.insert(event, progress.made);
  new_stats_.add(tenant, Count::kEvents);
  if (progress.resume_after) {
    postpone_fan_out(tenant, {event.at, *progress.resume_after});
    unfinished_.insert(tenant);
  } else if (progress.made == 0) {
    new_stats_.add(tenant, Count::kUnmatched);
  }
}

void Relay::committed() {
  stats_.merge(std::exchange(new_stats_, {}));
  turns_begun_.clear();
  finished_.clear();
  narrow_batches_ = std::max(narrow_batches_ - 1, 0);
  if (std::exchange(took_faulty_row_, false)) faulty_row_ = kNever;
}

// The sweep brings the row back every few seconds, so one that has not failed for longer has been deleted.
bool Relay::has_faulty_row(Micros now) const {
  return faulty_row_ != kNever && now < faulty_row_failed_at_ + 4 * kSecond;
}

void Relay::rolled_back(bool by_error, Micros now) {
  new_stats_ = {};
  took_faulty_row_ = false;
  for (const OutboxWatch::Turn& turn : std::exchange(turns_begun_, {})) watch_.wake(turn, now);
  for (std::string& tenant : std::exchange(finished_, {})) unfinished_.insert(std::move(tenant));
  if (!by_error) return;
  if (!suspect_) {
    narrow_batches_ = 2 * kBatch;
    return;
  }
  // The row at fault is found, so step over it. The sweep will bring it back to be tried again, and meanwhile
  // it holds up only its ordering key.
  OutboxWatch::Turn& turn = suspect_->turn;
  pass_over(turn, suspect_->ordering_key, now);
  faulty_row_ = turn.from.created_at++;
  faulty_row_failed_at_ = now;
  watch_.end_turn(turn, now);
  narrow_batches_ = 0;
}

void Relay::pass_over(const OutboxWatch::Turn& row, std::string_view key, Micros now) {
  if (key.empty()) return;
  Detour& detour = detours_.try_emplace(row.tenant, Detour{row.from, now + kSecond, {}}).first->second;
  detour.from = std::min(detour.from, row.from);
  detour.keys.emplace(key);
}

bool Relay::is_passed_over(const std::string& tenant, std::string_view key) const {
  const auto detour = detours_.find(tenant);
  return detour != detours_.end() && detour->second.keys.contains(key);
}

// Makes each tenant whose detour has ended be read again from the first row that was passed over. This needs
// no timer: while such a row is left, the sweep makes the relay run.
void Relay::end_detours(Micros now) {
  std::erase_if(detours_, [&](const auto& entry) {
    const auto& [tenant, detour] = entry;
    if (detour.ends_at <= now) watch_.wake({tenant, detour.from}, now);
    return detour.ends_at <= now;
  });
}

}  // namespace webhooks::pg
