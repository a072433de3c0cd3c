#include "pg/store/outbox.h"

#include "pg/shared/clock.h"

namespace webhooks::pg {

namespace {

constexpr Layout::Column kOutboxColumns[] = {{"id", TEXTOID},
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
constexpr Layout kOutbox{kOutboxName, kOutboxColumns, "valid_event", "reschedule"};
constexpr IndexLayout kInOrder{"outbox_pkey", 3, {outbox::kTenant, outbox::kRelayAt, outbox::kCreatedAt}};

}  // namespace

Field outbox_field(outbox::Column column) { return {kOutboxColumns[column].name, kOutboxName}; }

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
               row_->get<Micros>(outbox::kCreatedAt),
               row_->optional<Micros>(outbox::kDeliverAt),
               row_->get<Text>(outbox::kId),
               row_->get<Text>(outbox::kTenant),
               row_->get<Text>(outbox::kType),
               row_->get<Text>(outbox::kVersion),
               row_->optional<Text>(outbox::kOrderingKey),
               row_->optional<Text>(outbox::kSubject),
               Payload(row_->get<Datum>(outbox::kPayload)),
               row_->get<std::vector<Text>>(outbox::kChannels),
               row_->optional<Micros>(outbox::kPublishedAt)};
}

bool OutboxCursor::remove() { return row_ && table_.remove(*row_) == Write::kDone; }

bool OutboxCursor::postpone(Micros relay_at) {
  return row_ && table_.update(*row_, {{outbox::kRelayAt, to_value(relay_at)}}) == Write::kDone;
}

OutboxWriter::OutboxWriter(Transaction& transaction) : table_(transaction.table(kOutbox)) {}

void OutboxWriter::insert(OutboxRow row, Micros relay_at) {
  // A source's times are not unique, so a scheduled row may have to look for a free place. The steps vary, or
  // each of many equal rows would try all the places of those before it.
  const auto is_taken = [&] {
    return !scheduled_.insert({relay_at, DatumGetTimestampTz(row[outbox::kCreatedAt].datum)}).second ||
           table_.has_even_uncommitted(kInOrder,
                                       {row[outbox::kTenant], to_value(relay_at), row[outbox::kCreatedAt]});
  };
  for (Micros reach = 1; !row[outbox::kDeliverAt].null && is_taken(); reach = std::min(2 * reach, kSecond)) {
    relay_at += 1 + stamp() % reach;
  }
  row[outbox::kRelayAt] = to_value(Timestamp{relay_at});
  std::apply([&](const auto&... values) { table_.insert({values...}); }, row);
}

std::optional<std::string> outbox_tenant_after(Transaction& transaction, const std::string& tenant) {
  Scan scan = transaction.table(kOutbox).scan(kInOrder, {}, {to_value(tenant)}, BTGreaterStrategyNumber);
  return scan.next() ? std::optional(scan.key<std::string>(0)) : std::nullopt;
}

}  // namespace webhooks::pg
