#include "pg/pipeline/outbox_watch.h"

#include "pg/store/tables.h"

namespace webhooks::pg {

namespace {

constexpr int kSweepStep = 2000;  // index entries
constexpr Micros kHeadStart = 50 * kMillisecond;
constexpr std::size_t kNotCounted = SIZE_MAX;

bool is_running(TransactionId xid, Snapshot snapshot) {
  const std::span running(snapshot->xip, snapshot->xcnt);
  return TransactionIdFollowsOrEquals(xid, snapshot->xmax) ||
         std::ranges::find(running, xid) != running.end();
}

}  // namespace

void OutboxWatch::listen(bool on) {
  if (slot_.listening.exchange(on) == on || !on) return;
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
  if (!slot_.take_notes(notes_)) distrust_open_transactions();
  bool lost = false;
  if (unnoted_ > 0) {
    const std::size_t count = count_unnoted(snapshot);
    lost = std::exchange(unnoted_, count) != count;
  }
  bool undurable = false;
  std::erase_if(notes_, [&](const Note& note) {
    if (is_running(note.xid, snapshot)) return false;
    undurable |= !note.durable;
    lost |= note.tenant.empty();
    if (note.tenant.empty()) return true;
    // A tenant that had nothing waiting need not sit out a whole round of those with a backlog.
    const Micros lead = note.from <= now && !cursors_.contains(note.tenant) ? kHeadStart : 0;
    wake(note.tenant, {note.from, kLongAgo}, std::max(note.from, now) - lead);
    return true;
  });
  if (lost) lose_track();
  return lost || undurable;
}

Micros OutboxWatch::next_work() const {
  if (!slot_.listening) return turns_.empty() ? kNever : turns_.begin()->first;
  if (slot_.endings != endings_seen_ || unnoted_ == kNotCounted) return kLongAgo;
  Micros next = turns_.empty() ? kNever : turns_.begin()->first;
  if (!notes_.empty() || unnoted_ > 0) next = std::min(next, caught_up_at_ + 250 * kMillisecond);
  return next;
}

std::vector<OutboxWatch::Turn> OutboxWatch::turns(Micros now, std::size_t most) const {
  std::vector<Turn> due;
  for (const auto& [at, tenant] : turns_) {
    if (at > now || due.size() == most) break;
    due.push_back({tenant, cursors_.at(tenant).from});
  }
  return due;
}

void OutboxWatch::wake(const std::string& tenant, Position from, Micros at) {
  const auto known = cursors_.find(tenant);
  if (known == cursors_.end()) return rest(tenant, blind_ ? Position{} : from, at);
  rest(tenant, std::min(from, known->second.from), std::min(at, known->second.turn_at));
}

void OutboxWatch::rest(const std::string& tenant, Position from, Micros until) {
  const auto [cursor, fresh] = cursors_.try_emplace(tenant);
  if (!fresh) turns_.erase({cursor->second.turn_at, tenant});
  if (until == kNever) {
    cursors_.erase(cursor);
    return;
  }
  cursor->second = {from, until};
  turns_.emplace(until, tenant);
}

bool OutboxWatch::sweep(Transaction& transaction, Micros now) {
  Table& table = transaction.table(outbox::kTable);
  for (int budget = kSweepStep; budget > 0; budget -= 8) {
    const Value tenant = to_value(swept_tenant_);
    if (!swept_to_) {
      Scan scan = table.scan(outbox::kByDue, {}, {tenant}, BTGreaterStrategyNumber);
      if (!scan.next()) {
        swept_tenant_.clear();
        blind_ = false;
        return true;
      }
      swept_tenant_ = scan.key<std::string>(1);
      swept_to_ = Position{};
      continue;
    }
    const Position start = *std::exchange(swept_to_, std::nullopt);
    for (Scan scan = scan_outbox(table, swept_tenant_, start); scan.next();) {
      const Position here = outbox_position(scan);
      if (--budget <= 0 && here > start) {
        swept_to_ = here;
        break;
      }
      if (scan.row()) {
        wake(swept_tenant_, here, std::max(here.due, now));
        break;
      }
      transaction.breathe();
    }
  }
  return false;
}

Scan scan_outbox(Table& outbox, const std::string& tenant, Position from) {
  return outbox.scan(outbox::kByDue, {to_value(tenant)}, {to_value(from.due), to_value(from.event_at)});
}

Position outbox_position(const Scan& scan) { return {scan.key<Micros>(2), scan.key<Micros>(3)}; }

}  // namespace webhooks::pg
