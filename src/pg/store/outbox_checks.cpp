#include "pg/store/outbox_checks.h"

#include "core/encoding.h"
#include "core/event_type.h"
#include "core/refusal.h"
#include "pg/support/settings.h"

namespace webhooks::pg {

namespace {

void check_channels(Datum channels) {
  const auto [count, has_null] = call([&] {
    ArrayType* array = DatumGetArrayTypeP(channels);
    return std::pair(ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)), array_contains_nulls(array));
  });
  if (std::cmp_greater(count, kMaxChannels)) {
    throw Error(
        ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "channels has " + std::to_string(count) + " elements, more than " + std::to_string(kMaxChannels),
        "Use fewer, broader ones.");
  }
  if (has_null) throw Error(ERRCODE_NULL_VALUE_NOT_ALLOWED, "channels must not contain a null", "Remove it.");
  for (const std::string_view channel : from_datum<std::vector<std::string_view>>(channels)) {
    check_text("a name in channels", channel);
    // A subscription's channels are trimmed, so a channel with space around it could never match one.
    if (trimmed(channel) != channel)
      throw Refusal("a name in channels starts or ends with a space", "Remove the space.");
  }
}

}  // namespace

void check_present(const Field& field, bool null) {
  if (!null) return;
  throw ValueError(
      field, Error(ERRCODE_NOT_NULL_VIOLATION, std::string(field.name) + " must not be null",
                   "An event needs a type and a payload. Leave out any other column to get its default."));
}

// Refuses text that cannot be converted to UTF-8, since the worker could never send it.
void check_encoding(Datum text) {
  if (GetDatabaseEncoding() != PG_UTF8) to_utf8(bytes_of(text));
}

void check_values(const OutboxRow& row) {
  using enum outbox::Column;
  for (const auto column : {kId, kTenant, kType, kPayload, kVersion, kCreatedAt})
    check_present(outbox_field(column), row[column].null);
  for (const auto column : {kId, kTenant, kVersion, kOrderingKey, kSubject}) {
    // An empty key or subject is none, as CSV files and forms mean it.
    if (row[column].null || (column >= kOrderingKey && bytes_of(row[column].datum).empty())) continue;
    const Field field = outbox_field(column);
    checking(field, [&] { check_text(field.name, bytes_of(row[column].datum)); });
  }
  for (const auto column : {kId, kVersion, kPayload})
    checking(outbox_field(column), [&] { check_encoding(row[column].datum); });
  checking(outbox_field(kType), [&] { check_type(bytes_of(row[kType].datum)); });
  if (!row[kChannels].null) checking(outbox_field(kChannels), [&] { check_channels(row[kChannels].datum); });
  for (const auto column : {kCreatedAt, kDeliverAt}) {
    if (row[column].null || !TIMESTAMP_NOT_FINITE(DatumGetTimestampTz(row[column].datum))) continue;
    const Field field = outbox_field(column);
    throw ValueError(field,
                     Error(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE, std::string(field.name) + " must be finite",
                           "Give a time, or leave it out."));
  }
}

void check_own_type(std::string_view type, std::string_view table) {
  if (!type.starts_with(kReservedPrefix)) return;
  throw ValueError({"type", table},
                   Error(ERRCODE_RESERVED_NAME, "types that start with \"webhooks.\" are reserved",
                         "Use another prefix."));
}

void check_payload_size(std::int64_t size, std::string_view table) {
  if (size <= settings.max_payload_size) return;
  throw ValueError({"payload", table},
                   Error(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                         "payload is too large: " + std::to_string(size) + " bytes, and the limit is " +
                             std::to_string(settings.max_payload_size),
                         "Send a reference to the data instead, or raise webhooks.max_payload_size."));
}

void check_own_tenant(std::string_view tenant) {
  if (tenant != kSystemTenant && tenant != "*") return;
  throw ValueError(outbox_field(outbox::kTenant),
                   Error(ERRCODE_RESERVED_NAME, "the tenant \"" + std::string(tenant) + "\" is reserved",
                         "Publish for another tenant."));
}

}  // namespace webhooks::pg
