#include "pg/store/outbox.h"

#include "pg/shared/clock.h"

namespace webhooks::pg {

namespace {

using namespace outbox;

constexpr Layout::Column kColumns[] = {{"id", TEXTOID},
                                       {"tenant", TEXTOID},
                                       {"type", TEXTOID},
                                       {"payload", JSONOID},
                                       {"version", TEXTOID},
                                       {"ordering_key", TEXTOID},
                                       {"subject", TEXTOID},
                                       {"deliver_at", TIMESTAMPTZOID},
                                       {"created_at", TIMESTAMPTZOID},
                                       {"relay_at", TIMESTAMPTZOID},
                                       {"channels", TEXTARRAYOID},
                                       {"published_at", TIMESTAMPTZOID}};
// Without the constraint, nothing checks a row's tenant or tells the worker whether its commit is durable.
constexpr Layout kOutbox{kOutboxName, kColumns, "valid_event", "reschedule"};
constexpr IndexLayout kInOrder{"outbox_pkey", 3, {kTenant, kRelayAt, kCreatedAt}};

}  // namespace

Field outbox_field(Column column) { return {kColumns[column].name, kOutboxName}; }

OutboxCursor::OutboxCursor(Transaction& transaction, const std::string& tenant, OutboxPosition from)
    : table_(transaction.table(kOutbox)),
      scan_(table_.scan(kInOrder, {to_value(tenant)}, {to_value(from.relay_at), to_value(from.created_at)})) {
}

OutboxPosition OutboxCursor::position() const { return {scan_.key<Micros>(1), scan_.key<Micros>(2)}; }

std::optional<Event> OutboxCursor::event() {
  row_ = scan_.row();
  if (!row_) return std::nullopt;
  using Text = std::string_view;
  return Event{0,
               row_->get<Micros>(kCreatedAt),
               row_->optional<Micros>(kDeliverAt),
               row_->get<Text>(kId),
               row_->get<Text>(kTenant),
               row_->get<Text>(kType),
               row_->get<Text>(kVersion),
               row_->optional<Text>(kOrderingKey),
               row_->optional<Text>(kSubject),
               Payload(row_->get<Datum>(kPayload)),
               row_->get<std::vector<Text>>(kChannels),
               row_->optional<Micros>(kPublishedAt)};
}

bool OutboxCursor::remove() { return row_ && table_.remove(*row_) == Write::kDone; }

bool OutboxCursor::postpone(Micros relay_at) {
  return row_ && table_.update(*row_, {{kRelayAt, to_value(relay_at)}}) == Write::kDone;
}

OutboxWriter::OutboxWriter(Transaction& transaction) : table_(transaction.table(kOutbox)) {}

void OutboxWriter::insert(OutboxRow row, Micros relay_at) {
  // A source's times are not unique, so a scheduled row may have to look for a free place. The steps vary, or
  // each of many equal rows would try all the places of those before it.
  const auto is_taken = [&] {
    return !scheduled_.insert({relay_at, DatumGetTimestampTz(row[kCreatedAt].datum)}).second ||
           table_.has_even_uncommitted(kInOrder, {row[kTenant], to_value(relay_at), row[kCreatedAt]});
  };
  for (Micros reach = 1; !row[kDeliverAt].null && is_taken(); reach = std::min(2 * reach, kSecond)) {
    relay_at += 1 + stamp() % reach;
  }
  row[kRelayAt] = to_value(Timestamp{relay_at});
  std::apply([&](const auto&... values) { table_.insert({values...}); }, row);
}

std::optional<std::string> outbox_tenant_after(Transaction& transaction, const std::string& tenant) {
  Scan scan = transaction.table(kOutbox).scan(kInOrder, {}, {to_value(tenant)}, BTGreaterStrategyNumber);
  return scan.next() ? std::optional(scan.key<std::string>(0)) : std::nullopt;
}

}  // namespace webhooks::pg
