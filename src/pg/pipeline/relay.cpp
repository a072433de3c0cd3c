#include "pg/pipeline/relay.h"

#include "pg/store/tables.h"

namespace webhooks::pg {

namespace {

// Work is counted in deliveries. A payload adds one for each 8 kB, and a dead index entry an eighth.
constexpr int kBatch = 512;
constexpr int kTurn = 128;
constexpr int kBytesPerUnit = 8192;

// Whether any transaction, even an open one, has stored this event.
bool is_stored_by_anyone(Datum id, Datum tenant) {
  return call([&] {
    Relation table = table_open(relation_named(event::kTable), AccessShareLock);
    std::array<ScanKeyData, 2> keys;
    ScanKeyInit(keys.data(), event::kId, BTEqualStrategyNumber, F_TEXTEQ, id);
    ScanKeyInit(&keys[1], event::kTenant, BTEqualStrategyNumber, F_TEXTEQ, tenant);
    SnapshotData dirty;
    InitDirtySnapshot(dirty);
    SysScanDesc scan = systable_beginscan(table, relation_named(event::kById), true, &dirty, 2, keys.data());
    const bool found = systable_getnext(scan) != nullptr;
    systable_endscan(scan);
    table_close(table, NoLock);
    return found;
  });
}

}  // namespace

struct Relay::Batch {
  Transaction& transaction;
  FanOut fan_out;
  int turn_left = 0;
  int repeats = 0;
  std::unordered_set<std::string> ids{};     // of this turn's events, which no scan sees yet
  std::string unused_from{};                 // no stored event has an id from this one
  std::optional<std::string> unused_to{""};  // up to this one, or to the end; at first the range is empty

  // Ids mostly rise, so one look at the index clears all that fall before its next entry.
  bool is_indexed(const Tuple& row) {
    const auto id = row.get<std::string_view>(outbox::kId);
    if (id >= unused_from && (!unused_to || id < *unused_to)) return false;
    Scan next = transaction.table(event::kTable).scan(event::kById, {}, {row.value(outbox::kId)});
    unused_from = id;
    unused_to = next.next() ? std::optional(next.key<std::string>(1)) : std::nullopt;
    return unused_to == id;
  }

  bool is_stored(const Tuple& row) {
    Table& events = transaction.table(event::kTable);
    return events.scan(event::kById, {row.value(outbox::kId), row.value(outbox::kTenant)})
        .next_row()
        .has_value();
  }

  // An open discard or erase has taken its id, and the unique index would make every tenant wait for that.
  bool is_contested(const Tuple& row) {
    return is_indexed(row) && !is_stored(row) &&
           is_stored_by_anyone(row.value(outbox::kId).datum, row.value(outbox::kTenant).datum);
  }
};

void Relay::configure(const Rules& rules, Micros now) {
  if (rules == rules_) return;
  static Query newest("SELECT max(at) FROM webhooks._event");
  static Query unfinished("SELECT DISTINCT tenant FROM webhooks._fanout WHERE event_at >= $1");
  last_event_at_ = std::max(last_event_at_, newest.value<Micros>());
  unfinished.each([&](Row& row) { watch_.wake(*unfanned_.insert(row.next<std::string>()).first, {}, now); },
                  Timestamp{rules.restored_before});
  if (rules.restored_before != rules_.restored_before) watch_.listen(false);  // look at every row again
  watch_.listen(rules.relay);
  rules_ = rules;
}

void Relay::pace(Micros now) {
  for (const OutboxWatch::Turn& turn : watch_.turns(now, 16)) {
    if (scheduler_.is_supplied(turn.tenant, now)) watch_.rest(turn.tenant, turn.from, now + kMillisecond);
  }
}

bool Relay::run(Transaction& transaction, int scale, Micros now) {
  const int size = careful_ > 0 ? 1 : kBatch * scale;
  suspect_.reset();
  end_detours(now);
  Batch batch{transaction, FanOut(transaction, catalog_, now - rules_.retention)};
  auto turns = watch_.turns(now, size);
  std::vector<Rest> rests;
  int left = size;
  for (OutboxWatch::Turn& turn : turns) {
    if (left <= 0) break;
    const int share =
        std::max(kTurn * catalog_.weight_of(turn.tenant), size / static_cast<int>(turns.size()));
    const int granted = batch.turn_left = std::min(left, share);
    Rest& rest = rests.emplace_back(Rest{std::move(turn)});
    rest.unfanned = unfanned_.contains(rest.turn.tenant);
    if (rest.unfanned && rules_.fan_out) rest.unfanned = !resume_fan_out(batch, rest.turn.tenant);
    // A tenant's events fan out in order, so new ones wait for an unfinished one.
    if (rules_.relay && !(rest.unfanned && rules_.fan_out)) relay_rows(batch, rest, now);
    // A turn that did nothing has met locked rows.
    if (rest.unfanned && rules_.fan_out)
      rest.until = now + (batch.turn_left == granted ? 100 * kMillisecond : 0);
    // A backlog for receivers that hang is not worth a whole core and the disk.
    if (batch.turn_left <= 0 && scheduler_.is_unanswered(rest.turn.tenant, now)) {
      rest.until = std::max(rest.until, now + 40 * kMillisecond);
    }
    left -= granted - batch.turn_left + 1;
  }
  if (!rests.empty()) transaction.flush(event::kTable);
  batch.fan_out.store();
  transaction.commit();

  now = stamp();
  for (const Rest& rest : rests) {
    watch_.rest(rest.turn.tenant, rest.turn.from, std::max(rest.until, now));
    if (rest.unfanned) {
      unfanned_.insert(rest.turn.tenant);
    } else {
      unfanned_.erase(rest.turn.tenant);
    }
  }
  batch.fan_out.hand_over(scheduler_, now);
  stats_.merge(batch.fan_out.stats);
  careful_ = std::max(careful_ - 1, 0);
  return left <= 0;
}

void Relay::failed(Micros now) {
  if (careful_ > 0 && suspect_) {
    // The sweep brings it back, so it is tried again and again, but holds up only its ordering key.
    pass_over(*suspect_, suspect_key_, now);
    ++suspect_->from.event_at;
    watch_.rest(suspect_->tenant, suspect_->from, now);
    careful_ = 0;
  } else {
    careful_ = kBatch;
  }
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

// While any of the rows is left, the sweep makes sure that the relay runs and gets here.
void Relay::end_detours(Micros now) {
  std::erase_if(detours_, [&](const auto& entry) {
    const auto& [tenant, detour] = entry;
    if (detour.ends_at <= now) watch_.wake(tenant, detour.from, now);
    return detour.ends_at <= now;
  });
}

// True when the tenant has no unfinished event left.
bool Relay::resume_fan_out(Batch& batch, const std::string& tenant) {
  static Query unfinished(
      "SELECT event_at, after_subscription FROM webhooks._fanout WHERE tenant = $1 AND event_at >= $2 "
      "ORDER BY event_at LIMIT $3 FOR UPDATE SKIP LOCKED");
  static Query save("SELECT webhooks._fanned_out($1, $2, $3, $4)");
  static Query any_left("SELECT EXISTS (SELECT FROM webhooks._fanout WHERE tenant = $1 AND event_at >= $2)");
  const Timestamp own_since{rules_.restored_before};  // a restored event waits for its subscriptions
  std::vector<std::pair<Micros, std::string>> events;
  unfinished.each(
      [&](Row& row) {
        const auto at = row.next<Micros>();
        events.emplace_back(at, row.next<std::string>());
      },
      tenant, own_since, std::int64_t{batch.turn_left / 4 + 1});
  for (const auto& [at, after] : events) {
    if (batch.turn_left <= 0) break;
    const auto row = find_event(batch.transaction, at);
    FanOut::Progress progress;
    if (row && !row->value(event::kPayload).null) {
      progress = batch.fan_out.run(tenant, Event::read(*row), after, batch.turn_left);
    }
    batch.turn_left -= progress.examined + 4;
    const bool unmatched = save.value<bool>(tenant, Timestamp{at}, progress.queued, progress.resume_after);
    if (unmatched) batch.fan_out.stats.add(tenant, Count::kUnmatched);
    batch.transaction.breathe();
  }
  return !any_left.value<bool>(tenant, own_since);
}

void Relay::relay_rows(Batch& batch, Rest& rest, Micros now) {
  Table& outbox = batch.transaction.table(outbox::kTable);
  const std::string& tenant = rest.turn.tenant;
  const Position start = rest.turn.from;
  batch.ids.clear();
  batch.repeats = 0;
  int passed = 0;
  for (Scan scan = scan_outbox(outbox, tenant, start); scan.next();) {
    rest.turn.from = outbox_position(scan);
    // Rows that share a position can be passed only together.
    const bool spent = batch.turn_left <= 0 && (rest.turn.from > start || !batch.ids.empty());
    if (rest.turn.from.due > now || spent || (rest.unfanned && rules_.fan_out)) {
      rest.until = rest.turn.from.due;
      break;
    }
    const auto row = rest.turn.from.event_at < rules_.restored_before ? std::nullopt : scan.row();
    const auto key = row ? row->get<std::string_view>(outbox::kOrderingKey) : "";
    const bool may_go = row && !is_passed_over(tenant, key);
    if (may_go && careful_ > 0) std::tie(suspect_, suspect_key_) = std::pair(rest.turn, key);
    // A locked or contested row is left for the sweep.
    if (may_go && !batch.is_contested(*row) && outbox.remove(row->id()) == Write::kDone) {
      relay_row(batch, rest, *row);
    } else {
      pass_over(rest.turn, key, now);
      if (++passed % 8 == 0) --batch.turn_left;
    }
    batch.transaction.breathe();
  }
  static Query count_repeats("INSERT INTO webhooks._repeat VALUES (clock_timestamp(), $1, $2)");
  if (batch.repeats > 0) count_repeats.run(tenant, batch.repeats);
  batch.fan_out.stats.add(tenant, Count::kRepeats, batch.repeats);
}

bool Relay::is_repeat(Batch& batch, const Tuple& row) {
  if (!batch.ids.emplace(row.get<std::string_view>(outbox::kId)).second) return true;
  return batch.is_indexed(row) && batch.is_stored(row);
}

void Relay::relay_row(Batch& batch, Rest& rest, const Tuple& row) {
  const std::string& tenant = rest.turn.tenant;
  Table& events = batch.transaction.table(event::kTable);
  const auto text = [&](int column) { return row.get<std::string_view>(column); };
  const Value payload = row.value(outbox::kPayload);
  batch.turn_left -= 1 + static_cast<int>(payload_size(payload.datum) / kBytesPerUnit);
  if (is_repeat(batch, row)) {
    ++batch.repeats;
    return;
  }

  last_event_at_ = std::max(last_event_at_ + 1, stamp());
  const Event event{
      last_event_at_,      rest.turn.from.event_at, rest.turn.from.due,         text(outbox::kId),
      text(outbox::kType), text(outbox::kVersion),  text(outbox::kOrderingKey), payload};
  FanOut::Progress progress{0, 0, ""};
  if (rules_.fan_out) progress = batch.fan_out.run(tenant, event, "", std::max(batch.turn_left, kTurn));
  batch.turn_left -= std::max(progress.examined - 1, 0);
  events.insert({to_value(event.at), row.value(outbox::kCreatedAt), row.value(outbox::kDeliverAt),
                 to_value(progress.queued), to_value(false), row.value(outbox::kId),
                 row.value(outbox::kTenant), row.value(outbox::kType), row.value(outbox::kVersion),
                 row.value(outbox::kOrderingKey), row.value(outbox::kSubject),
                 events.compressed(event::kPayload, payload)});
  batch.fan_out.stats.add(tenant, Count::kEvents);
  if (progress.resume_after) {
    static Query postpone("INSERT INTO webhooks._fanout VALUES ($1, $2, $3)");
    postpone.run(tenant, Timestamp{event.at}, *progress.resume_after);
    rest.unfanned = true;
  } else if (progress.queued == 0) {
    batch.fan_out.stats.add(tenant, Count::kUnmatched);
  }
}

}  // namespace webhooks::pg
