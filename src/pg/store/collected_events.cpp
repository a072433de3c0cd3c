#include "pg/store/collected_events.h"

#include "core/encoding.h"
#include "core/refusal.h"
#include "pg/shared/clock.h"
#include "pg/shared/commit_hooks.h"
#include "pg/store/outbox_checks.h"
#include "pg/support/bad_data.h"
#include "pg/support/settings.h"

namespace webhooks::pg {

namespace {

// By way of UTF-8, which is what will be sent. SQL_ASCII says nothing of the bytes, so they must be UTF-8.
std::string_view converted(std::string_view text, int encoding, const char* column) {
  const auto result = unless_bad_data([&] {
    char* start = const_cast<char*>(text.data());
    int size = static_cast<int>(text.size());
    const auto follow = [&](char* next) {
      if (std::exchange(start, next) != next) size = static_cast<int>(std::strlen(next));
    };
    if (encoding != PG_UTF8 && encoding != PG_SQL_ASCII) {
      follow(reinterpret_cast<char*>(pg_do_encoding_conversion(octets(start), size, encoding, PG_UTF8)));
    }
    follow(pg_any_to_server(start, size, PG_UTF8));
    return std::string_view(start, size);
  });
  if (!result) {
    throw Refusal(
        std::string(column) + " is not valid text, or has a character that the collector's database lacks",
        "");
  }
  return *result;
}

Value json_value(std::string_view text) {
  // Both libpq and the conversion end their texts with a zero, and neither lets one pass inside.
  const auto json =
      unless_bad_data([&] { return DirectFunctionCall1(json_in, CStringGetDatum(text.data())); });
  if (!json) throw Refusal("payload is not valid JSON", "");
  return {JSONOID, *json};
}

Value channels_value(std::string_view lines) {
  std::vector<std::string_view> channels;
  for (std::size_t start = 0; start <= lines.size() && channels.size() <= kMaxChannels;) {
    const std::size_t end = std::min(lines.find('\n', start), lines.size());
    channels.push_back(lines.substr(start, end - start));
    start = end + 1;
  }
  return to_value(channels);
}

// Throws for a row that a publisher could not have inserted here.
OutboxRow admitted(const SourceRow& row, int encoding) {
  check_payload_size(std::max(row.size, std::ssize(row.payload.value_or(""))), "");
  if (row.created_at < 0 || row.created_at > kLastTime) throw Refusal("created_at is out of range", "");
  if (row.deliver_at && !IS_VALID_TIMESTAMP(*row.deliver_at)) throw Refusal("deliver_at must be finite", "");
  const auto text = [&](const SourceRow::Text& given, const char* column) {
    return given ? to_value(converted(*given, encoding, column)) : to_value(given);
  };
  OutboxRow values{text(row.id, "id"),
                   text(row.tenant, "tenant"),
                   text(row.type, "type"),
                   row.payload ? json_value(converted(*row.payload, encoding, "payload")) : kNull,
                   text(row.version, "version"),
                   text(row.ordering_key, "ordering_key"),
                   text(row.subject, "subject"),
                   kNull,
                   to_value(Timestamp{row.created_at}),
                   kNull,
                   row.channels ? channels_value(converted(*row.channels, encoding, "channels"))
                                : Value{TEXTARRAYOID, 0, true},
                   kNull};
  check_values(values);
  check_own_type(bytes_of(values[outbox::kType].datum), "");
  check_own_tenant(bytes_of(values[outbox::kTenant].datum));
  return values;
}

// The reason goes back to a database of any encoding.
std::string in_ascii(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return is_control(c) || IS_HIGHBIT_SET(c); }, '?');
  return text.substr(0, 200);
}

}  // namespace

std::vector<Receipt> store_collected(Transaction& transaction, std::span<const SourceRow> rows, int encoding,
                                     Micros clock_lead) {
  OutboxWriter writer(transaction);
  std::vector<Receipt> receipts;
  const Micros wall_time = wall_clock();
  for (const SourceRow& row : rows) {
    Receipt& receipt = receipts.emplace_back(Receipt{std::string(row.tenant), row.seq, row.created_at, ""});
    OutboxRow values;
    try {
      values = admitted(row, encoding);
    } catch (const Refusal& refusal) {
      receipt.refusal = in_ascii(refusal.what());
    } catch (const Error& error) {
      if (error.original() != nullptr) throw;  // the server's own, which needs a rollback
      receipt.refusal = in_ascii(error.what());
    }
    if (!receipt.refusal.empty()) continue;

    const Micros published_at = own_time_of(std::max<Micros>(row.created_at + clock_lead, 0));
    const Micros now = stamp();
    std::optional<Timestamp> deliver_at;
    if (row.deliver_at) {
      // A time that had passed at the insert must not make the event a scheduled one, which keeps no order.
      const Micros latest = *row.deliver_at > row.created_at ? kLastTime : std::min(published_at, wall_time);
      // One that is before the server's first could be stored, but neither read nor dumped.
      const Micros moved = std::clamp<Micros>(*row.deliver_at, -kLastTime, kLastTime) + clock_lead;
      deliver_at = {std::clamp<Micros>(moved, MIN_TIMESTAMP, latest)};
    }
    values[outbox::kDeliverAt] = to_value(deliver_at);
    values[outbox::kPublishedAt] = to_value(Timestamp{published_at});
    writer.insert(values,
                  deliver_at && deliver_at->value > wall_time ? std::max(deliver_at->value, now) : now);
    note_published(bytes_of(values[outbox::kTenant].datum), now);
  }
  return receipts;
}

}  // namespace webhooks::pg
