#include "pg/store/queue.h"

#include "pg/store/tables.h"

namespace webhooks::pg {

namespace {

constexpr int kScanStep = 2000;  // index entries

char code_of(Lane lane) { return queue::kLaneCodes[static_cast<std::size_t>(lane)]; }

// Nothing for a dead letter.
std::optional<Delivery> read_delivery(const Tuple& row) {
  const auto lane = queue::kLaneCodes.find(row.get<char>(queue::kLane));
  if (lane == std::string_view::npos) return std::nullopt;
  Delivery delivery;
  delivery.id = row.get<std::string_view>(queue::kId);
  delivery.lane = static_cast<Lane>(lane);
  delivery.limited = row.get<bool>(queue::kLimited);
  delivery.attempts = row.get<std::int32_t>(queue::kAttempts);
  delivery.spent = row.get<std::int16_t>(queue::kSpent);
  delivery.event_at = row.get<Micros>(queue::kEventAt);
  delivery.due = row.get<Micros>(queue::kDue);
  delivery.replayed_at = row.get(queue::kReplayedAt, kLongAgo);
  if (!row.value(queue::kOrderKey).null) delivery.order_key = row.get<std::int64_t>(queue::kOrderKey);
  delivery.row = row.id();
  return delivery;
}

}  // namespace

Event Event::read(const Tuple& row) {
  const auto created_at = row.get<Micros>(event::kCreatedAt);
  return {row.get<Micros>(event::kAt),
          created_at,
          std::max(created_at, row.get(event::kDeliverAt, kLongAgo)),
          row.get<std::string_view>(event::kId),
          row.get<std::string_view>(event::kType),
          row.get<std::string_view>(event::kVersion),
          row.get<std::string_view>(event::kOrderingKey),
          row.value(event::kPayload)};
}

std::shared_ptr<const Envelope> Event::envelope() const {
  // Publishing has checked that these convert, and in a UTF8 database converting is only checking again.
  const auto utf8 = [](std::string_view text) {
    return GetDatabaseEncoding() == PG_UTF8 ? text : to_utf8(text);
  };
  return std::make_shared<Envelope>(utf8(id), type, utf8(version), created_at, utf8(bytes_of(payload.datum)));
}

std::optional<Tuple> find_event(Transaction& transaction, Micros at) {
  return transaction.table(event::kTable).scan(event::kByAt, {to_value(at)}).next_row();
}

template <class Store>
auto QueueRow::write(Store store) const {
  const Delivery& d = delivery;
  return store({to_value(d.event_at), to_value(d.due), to_value(dead ? queue::kDead : code_of(d.lane)),
                to_value(d.limited), to_value(static_cast<std::int16_t>(d.spent)), to_value(d.attempts),
                to_value(subscription_id), to_value(d.id), to_value(dead ? std::nullopt : d.order_key),
                Value{InvalidOid, TimestampTzGetDatum(d.replayed_at), d.replayed_at == kLongAgo}, last_status,
                last_error});
}

void QueueRow::insert(Table& queue) const {
  write([&](Table::Values columns) { queue.insert(columns); });
}

Write QueueRow::update(Table& queue, RowId row) const {
  return write([&](Table::Values columns) { return queue.update(row, columns); });
}

bool StoredQueue::scan(const std::string& subscription, Lane lane, Position& from, const Visit& visit) {
  Table& table = transaction_.table(queue::kTable);
  const bool first = lane == Lane::kFirst;
  Scan scan = first ? table.scan(queue::kBySubscription, {to_value(subscription)}, {to_value(from.event_at)})
                    : table.scan(queue::kByDue, {to_value(subscription), to_value(code_of(lane))},
                                 {to_value(from.due), to_value(from.event_at)});
  for (int budget = kScanStep; scan.next(); --budget) {
    // It stays on the last entry seen: the caller knows which rows it holds.
    from =
        first ? Position{kLongAgo, scan.key<Micros>(2)} : Position{scan.key<Micros>(3), scan.key<Micros>(4)};
    if (budget == 0) return false;
    const auto row = scan.row();
    if (!row) continue;
    auto delivery = read_delivery(*row);
    if (delivery && !visit(*delivery)) return false;
  }
  return true;
}

std::optional<Delivery> StoredQueue::first_of_key(const std::string& subscription, std::int64_t key,
                                                  Micros from) {
  const auto row = transaction_.table(queue::kTable)
                       .scan(queue::kByOrder, {to_value(subscription), to_value(key)}, {to_value(from)})
                       .next_row();
  return row ? read_delivery(*row) : std::nullopt;
}

bool StoredQueue::load(Delivery& delivery, const std::function<bool(std::int64_t)>& fits) {
  auto loaded = loaded_.find(delivery.event_at);
  if (loaded == loaded_.end()) {
    const auto row = find_event(transaction_, delivery.event_at);
    if (!row || row->value(event::kPayload).null) return true;  // erased
    const Event event = Event::read(*row);
    const std::int64_t bytes = payload_size(event.payload.datum);
    if (!fits(bytes)) return false;
    loaded = loaded_.emplace(delivery.event_at, Loaded{event.envelope(), event.due, bytes}).first;
  } else if (!fits(loaded->second.bytes)) {
    return false;
  }
  delivery.envelope = loaded->second.envelope;
  delivery.published_at = loaded->second.published_at;
  delivery.bytes = loaded->second.bytes;
  return true;
}

}  // namespace webhooks::pg
