#include "pg/pipeline/outbox_watch.h"

namespace webhooks::pg {

namespace {

constexpr int kSweepStep = 2000;  // index entries
// A tenant that had nothing waiting goes ahead of those with a backlog, for this many deliveries. That does
// not apply if the transaction published for more than kFewTenants, which is bulk work.
constexpr int kPriorityWork = 1024;
constexpr int kFewTenants = 16;
constexpr std::size_t kNotCounted = SIZE_MAX;

bool is_running(TransactionId xid, Snapshot snapshot) {
  const std::span running(snapshot->xip, snapshot->xcnt);
  return TransactionIdFollowsOrEquals(xid, snapshot->xmax) ||
         std::ranges::find(running, xid) != running.end();
}

}  // namespace

void OutboxWatch::listen(bool on) {
  if (area_.listening.exchange(on) == on || !on) return;
  notes_.clear();
  distrust_open_transactions();
}

void OutboxWatch::distrust_open_transactions() {
  unnoted_before_ = call([] { return ReadNextTransactionId(); });
  unnoted_ = kNotCounted;
}

void OutboxWatch::lose_track() {
  blind_ = true;
  swept_tenant_.clear();
  swept_to_.reset();
  for (auto& [tenant, cursor] : cursors_) cursor.from = {};
}

std::size_t OutboxWatch::count_unnoted(Snapshot snapshot) const {
  const auto is_older = [&](TransactionId xid) { return TransactionIdPrecedes(xid, unnoted_before_); };
  return std::ranges::count_if(std::span(snapshot->xip, snapshot->xcnt), is_older) +
         (is_older(snapshot->xmax) ? unnoted_before_ - snapshot->xmax : 0);
}

bool OutboxWatch::catch_up(Snapshot snapshot, Micros now) {
  caught_up_at_ = now;
  endings_seen_ = endings_expected_;
  if (!area_.take_notes(notes_)) distrust_open_transactions();
  bool lost = false;
  if (unnoted_ > 0) {
    const std::size_t count = count_unnoted(snapshot);
    lost = std::exchange(unnoted_, count) != count;
  }
  const auto runs = [&](const Note& note) { return is_running(note.xid, snapshot); };
  const std::span ended(std::partition(notes_.begin(), notes_.end(), runs), notes_.end());
  std::unordered_map<TransactionId, int> tenants;
  for (const Note& note : ended) ++tenants[note.xid];
  bool undurable = false;
  for (const Note& note : ended) {
    undurable |= !note.durable;
    lost |= note.tenant.empty();
    if (note.tenant.empty()) continue;
    const auto known = cursors_.find(note.tenant);
    // A tenant that has had no turn counts as idle, since the sweep may have found this very row first.
    const bool was_idle =
        known == cursors_.end() || !known->second.had_turn || known->second.turn_at > now + kSecond / 10;
    wake({note.tenant, {note.from}, was_idle && tenants[note.xid] <= kFewTenants ? kPriorityWork : 0}, now);
  }
  notes_.resize(notes_.size() - ended.size());
  if (lost) lose_track();
  return lost || undurable;
}

Micros OutboxWatch::urgent_at() const {
  if (!area_.listening) return due_at(Line::kPriority);
  if (area_.endings != endings_seen_ || unnoted_ == kNotCounted) return kLongAgo;
  // The worker is not woken when a transaction ends that began before it listened, or whose backend has died.
  // So it polls while any transaction is outstanding.
  const bool awaits_others = !notes_.empty() || unnoted_ > 0;
  return std::min(due_at(Line::kPriority), awaits_others ? caught_up_at_ + 250 * kMillisecond : kNever);
}

Micros OutboxWatch::due_at(Line line) const {
  return waiting_in(line).empty() ? kNever : waiting_in(line).begin()->first;
}

std::vector<OutboxWatch::Turn> OutboxWatch::turns(Line line, Micros now, std::size_t most) const {
  std::vector<Turn> due;
  for (const auto& [at, tenant] : waiting_in(line)) {
    if (at > now || due.size() == most) break;
    const Cursor& cursor = cursors_.at(tenant);
    due.push_back({tenant, cursor.from, cursor.priority, cursor.debt});
  }
  return due;
}

void OutboxWatch::move(const std::string& tenant, Line from, Line to) {
  const auto known = cursors_.find(tenant);
  if (known == cursors_.end() || known->second.line != from) return;
  known->second.line = to;
  waiting_in(to).insert(waiting_in(from).extract({known->second.turn_at, tenant}));
}

void OutboxWatch::wake(Turn turn, Micros at) {
  if (const auto known = cursors_.find(turn.tenant); known != cursors_.end()) {
    turn.from = std::min(turn.from, known->second.from);
    turn.priority = std::max(turn.priority, known->second.priority);
    turn.debt = known->second.debt;
    at = std::min(at, known->second.turn_at);
  } else if (blind_) {
    turn.from = {};
  }
  line_up(turn, at, false);
}

void OutboxWatch::line_up(const Turn& turn, Micros next_at, bool had_turn) {
  const auto [entry, is_new] = cursors_.try_emplace(turn.tenant);
  Cursor& cursor = entry->second;
  if (!is_new) waiting_in(cursor.line).erase({cursor.turn_at, turn.tenant});
  if (next_at == kNever) {
    cursors_.erase(entry);
    return;
  }
  cursor = {turn.from,
            turn.priority,
            turn.debt,
            next_at,
            turn.priority > 0 ? Line::kPriority : Line::kBacklog,
            had_turn || cursor.had_turn};
  waiting_in(cursor.line).emplace(next_at, turn.tenant);
}

bool OutboxWatch::sweep(Transaction& transaction, Micros now) {
  constexpr int kCostOfTenant = 8;  // in index entries
  for (int budget = kSweepStep; budget > 0; budget -= kCostOfTenant) {
    if (!swept_to_) {
      const auto next = outbox_tenant_after(transaction, swept_tenant_);
      swept_tenant_ = next.value_or("");
      if (!next) {
        blind_ = false;
        return true;
      }
      swept_to_.emplace();
      continue;
    }
    const OutboxPosition start = *std::exchange(swept_to_, std::nullopt);
    for (OutboxCursor cursor(transaction, swept_tenant_, start); cursor.next();) {
      const OutboxPosition here = cursor.position();
      if (--budget <= 0 && here > start) {
        swept_to_ = here;
        break;
      }
      if (cursor.event()) {
        wake({swept_tenant_, here}, std::max(here.relay_at, now));
        break;
      }
      transaction.keep_sending();
    }
  }
  return false;
}

}  // namespace webhooks::pg
