#include "pg/store/events.h"

#include "core/ids.h"
#include "pg/store/table.h"
#include "pg/support/query.h"

namespace webhooks::pg {

namespace {

enum EventColumn {
  kAt,
  kCreatedAt,
  kDeliverAt,
  kMatched,
  kTest,
  kId,
  kTenant,
  kType,
  kVersion,
  kOrderingKey,
  kSubject,
  kPayload,
  kCancelledAt,
  kChannels,
  kPublishedAt
};
constexpr Layout::Column kEventColumns[] = {{"at", TIMESTAMPTZOID},
                                            {"created_at", TIMESTAMPTZOID},
                                            {"deliver_at", TIMESTAMPTZOID},
                                            {"matched", INT4OID},
                                            {"test", BOOLOID},
                                            {"id", TEXTOID},
                                            {"tenant", TEXTOID},
                                            {"type", TEXTOID},
                                            {"version", TEXTOID},
                                            {"ordering_key", TEXTOID},
                                            {"subject", TEXTOID},
                                            {"payload", JSONOID},
                                            {"cancelled_at", TIMESTAMPTZOID},
                                            {"channels", TEXTARRAYOID},
                                            {"published_at", TIMESTAMPTZOID}};
constexpr Layout kEvents{"_event", kEventColumns};
constexpr IndexLayout kByAt{"_event_at", 1, {kAt}};
constexpr IndexLayout kById{"_event_id", 2, {expression_of(BYTEAOID), expression_of(INT8OID)}};

}  // namespace

std::string Event::delivery_id(std::string_view subscription_id) const {
  return webhooks::delivery_id(created_at, tenant, id, subscription_id);
}

std::string Event::message_id(Scheme scheme) const {
  return scheme == Scheme::kSvix ? webhooks::message_id(created_at, tenant, id) : std::string();
}

std::shared_ptr<const Envelope> Event::envelope() const {
  // Publishing has checked that these convert, and in a UTF8 database converting is only checking again.
  const auto utf8 = [](std::string_view text) {
    return GetDatabaseEncoding() == PG_UTF8 ? text : to_utf8(text);
  };
  return std::make_shared<Envelope>(utf8(id), type, utf8(version), created_at, utf8(payload.text()));
}

EventStore::EventStore(Transaction& transaction) : table_(transaction.table(kEvents)) {}

std::optional<Event> EventStore::find(Micros at) {
  const auto row = table_.scan(kByAt, {to_value(at)}).next_row();
  if (!row) return std::nullopt;
  using Text = std::string_view;
  return Event{at,
               row->get<Micros>(kCreatedAt),
               row->optional<Micros>(kDeliverAt),
               row->get<Text>(kId),
               row->get<Text>(kTenant),
               row->get<Text>(kType),
               row->get<Text>(kVersion),
               row->optional<Text>(kOrderingKey),
               row->optional<Text>(kSubject),
               Payload(row->get<Datum>(kPayload)),
               row->get<std::vector<Text>>(kChannels),
               row->optional<Micros>(kPublishedAt)};
}

void EventStore::insert(const Event& event, int matched) {
  table_.insert({to_value(event.at), to_value(event.created_at), to_value(event.deliver_at),
                 to_value(matched), to_value(false), to_value(event.id), to_value(event.tenant),
                 to_value(event.type), to_value(event.version), to_value(event.ordering_key),
                 to_value(event.subject), table_.compressed(kPayload, {JSONOID, event.payload.stored()}),
                 kNull, event.channels.empty() ? kNull : to_value(event.channels),
                 to_value(event.published_at)});
}

EventStore::IdUse EventStore::use_of_id(const Event& event) {
  const std::string key = id_key(event.id);
  // New ids mostly rise. One look at the index then shows that all keys up to its next entry are free, which
  // spares a look for each event. That look reads a whole page, so it is made only once.
  if (!free_from_) {
    Scan next = table_.scan(kById, {}, {to_value(key)});
    free_from_ = key;
    if (next.next()) free_to_ = next.key<std::string>(0);
  }
  if (key >= *free_from_ && (!free_to_ || key < *free_to_)) return IdUse::kFree;

  const Table::Values keys{to_value(key), to_value(id_digest(event.id, event.tenant))};
  Scan entries = table_.scan(kById, keys);
  if (!entries.next()) return IdUse::kFree;
  if (entries.row() || entries.next_row()) return IdUse::kTaken;
  return table_.has_even_uncommitted(kById, keys) ? IdUse::kContested : IdUse::kFree;
}

Micros newest_event() {
  static Query newest("SELECT max(at) FROM webhooks._event");
  return newest.value<Micros>();
}

std::vector<Micros> latest_stamps() {
  static Query latest("SELECT webhooks._latest_stamps()");
  return latest.value<std::vector<Micros>>();
}

void count_repeats(const std::string& tenant, int events) {
  static Query insert("INSERT INTO webhooks._repeat (at, tenant, events) VALUES (webhooks._stamp(), $1, $2)");
  insert.run(tenant, events);
}

std::vector<std::string> tenants_with_unfinished_fan_out(Micros since) {
  static Query tenants("SELECT ARRAY(SELECT DISTINCT tenant FROM webhooks._fanout WHERE event_at >= $1)");
  return tenants.value<std::vector<std::string>>(Timestamp{since});
}

std::vector<UnfinishedFanOut> unfinished_fan_outs(const std::string& tenant, Micros since, int most) {
  static Query oldest(
      "SELECT event_at, after_subscription FROM webhooks._fanout WHERE tenant = $1 AND event_at >= $2 "
      "ORDER BY event_at LIMIT $3 FOR UPDATE SKIP LOCKED");
  std::vector<UnfinishedFanOut> found;
  oldest.each(
      [&](Row& row) {
        found.push_back({row.next<Micros>(), row.next<std::string>()});
      },
      tenant, Timestamp{since}, std::int64_t{most});
  return found;
}

bool has_unfinished_fan_out(const std::string& tenant, Micros since) {
  static Query any("SELECT EXISTS (SELECT FROM webhooks._fanout WHERE tenant = $1 AND event_at >= $2)");
  return any.value<bool>(tenant, Timestamp{since});
}

void postpone_fan_out(const std::string& tenant, const UnfinishedFanOut& rest) {
  static Query insert(
      "INSERT INTO webhooks._fanout (tenant, event_at, after_subscription) VALUES ($1, $2, $3)");
  insert.run(tenant, Timestamp{rest.event_at}, rest.after_subscription);
}

bool advance_fan_out(const std::string& tenant, Micros event_at, int queued,
                     const std::optional<std::string>& resume_after) {
  static Query advance("SELECT webhooks._fanned_out($1, $2, $3, $4)");
  return advance.value<bool>(tenant, Timestamp{event_at}, queued, resume_after);
}

}  // namespace webhooks::pg
