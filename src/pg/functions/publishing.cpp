// What runs in a publisher's transaction.

#include "core/event_type.h"
#include "core/ids.h"
#include "core/refusal.h"
#include "pg/functions/access.h"
#include "pg/shared/commit_hooks.h"
#include "pg/shared/memory.h"
#include "pg/store/tables.h"
#include "pg/support/datum.h"
#include "pg/support/settings.h"

namespace webhooks::pg {

namespace {

Micros last_stamp = kLongAgo;

void require(const char* column, bool null) {
  if (!null) return;
  throw Error(ERRCODE_NOT_NULL_VIOLATION, std::string(column) + " must not be null",
              "An event needs a type and a payload. Leave out any other column to get its default.");
}

// What the worker cannot turn into UTF-8 must not get in.
void check_encoding(Datum text) {
  if (GetDatabaseEncoding() != PG_UTF8) to_utf8(bytes_of(text));
}

void check_own_event(std::string_view type, Datum payload) {
  if (type.starts_with(kReservedPrefix)) {
    throw Error(ERRCODE_RESERVED_NAME, "types that start with \"webhooks.\" are reserved",
                "Use another prefix.");
  }
  const std::int64_t size = payload_size(payload);
  if (size > settings.max_payload_size) {
    throw Error(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                "payload is too large: " + std::to_string(size) + " bytes, and the limit is " +
                    std::to_string(settings.max_payload_size),
                "Send a reference to the data instead, or raise webhooks.max_payload_size.");
  }
}

void admit(const NullableDatum* columns) {
  const auto is_null = [&](int column) { return columns[column - 1].isnull; };
  const auto value = [&](int column) { return columns[column - 1].value; };
  static constexpr std::array kNames{"",        "id",           "tenant",  "type",       "payload",
                                     "version", "ordering_key", "subject", "deliver_at", "created_at"};
  for (const int column : {outbox::kId, outbox::kTenant, outbox::kType, outbox::kPayload, outbox::kVersion,
                           outbox::kCreatedAt}) {
    require(kNames[column], is_null(column));
  }
  for (const int column :
       {outbox::kId, outbox::kTenant, outbox::kVersion, outbox::kOrderingKey, outbox::kSubject}) {
    // An empty key or subject is none, as CSV files and forms mean it.
    if (is_null(column) || (column >= outbox::kOrderingKey && bytes_of(value(column)).empty())) continue;
    check_text(kNames[column], bytes_of(value(column)));
  }
  for (const int column : {outbox::kId, outbox::kVersion, outbox::kPayload}) check_encoding(value(column));
  const std::string_view type = bytes_of(value(outbox::kType));
  const std::string_view tenant = bytes_of(value(outbox::kTenant));
  check_type(type);

  const Micros created_at = DatumGetTimestampTz(value(outbox::kCreatedAt));
  const Micros deliver_at =
      is_null(outbox::kDeliverAt) ? created_at : DatumGetTimestampTz(value(outbox::kDeliverAt));
  if (TIMESTAMP_NOT_FINITE(deliver_at) || TIMESTAMP_NOT_FINITE(created_at)) {
    throw Error(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE, "deliver_at must be finite",
                "Give a time, or leave it out.");
  }
  // A row that brings its own time comes from a dump or from the worker, and today's limits must not lose it.
  if (created_at == last_stamp || !call([] { return superuser(); })) {
    check_own_event(type, value(outbox::kPayload));
    if (tenant == kSystemTenant || tenant == "*") {
      throw Error(ERRCODE_RESERVED_NAME, "the tenant \"" + std::string(tenant) + "\" is reserved",
                  "Publish for another tenant.");
    }
    require_tenant(tenant);
  }
  note_published(tenant, std::max(created_at, deliver_at));
}

}  // namespace

WEBHOOKS_FUNCTION(admit) {
  admit(fcinfo->args);
  PG_RETURN_BOOL(true);
}

WEBHOOKS_FUNCTION(check_event) {
  require("type", PG_ARGISNULL(0));
  require("payload", PG_ARGISNULL(1));
  check_type(text_at(fcinfo, 0));
  check_own_event(text_at(fcinfo, 0), PG_GETARG_DATUM(1));
  check_encoding(PG_GETARG_DATUM(1));
  PG_RETURN_VOID();
}

WEBHOOKS_FUNCTION(stamp) { PG_RETURN_TIMESTAMPTZ(last_stamp = stamp()); }

WEBHOOKS_FUNCTION(new_id) { return to_value(new_id(text_at(fcinfo, 0), GetCurrentTimestamp())).datum; }

WEBHOOKS_FUNCTION(default_tenant) { return to_value(default_tenant()).datum; }

}  // namespace webhooks::pg
