// What runs in a publisher's transaction.

#include "core/event_type.h"
#include "core/ids.h"
#include "core/refusal.h"
#include "pg/functions/access.h"
#include "pg/shared/clock.h"
#include "pg/shared/commit_hooks.h"
#include "pg/shared/memory.h"
#include "pg/store/captured_events.h"
#include "pg/support/datum.h"
#include "pg/support/settings.h"
#include "pg/support/value_error.h"

namespace webhooks::pg {

namespace {

// The arguments of _admit, counted from 1.
namespace outbox {
enum Column { kId = 1, kTenant, kType, kPayload, kVersion, kOrderingKey, kSubject, kDeliverAt, kCreatedAt };
}

// The latest value of created_at's default, and the start of the transaction that drew it.
Micros last_stamp = kLongAgo;
Micros stamped_in = kLongAgo;

// Whether this time came from the column's default. A stamp serves one row, in the transaction that drew it.
bool take_stamp(Micros created_at) {
  return created_at == last_stamp &&
         std::exchange(stamped_in, kLongAgo) == GetCurrentTransactionStartTimestamp();
}

void require(const Field& field, bool null) {
  if (!null) return;
  throw ValueError(
      field, Error(ERRCODE_NOT_NULL_VIOLATION, std::string(field.name) + " must not be null",
                   "An event needs a type and a payload. Leave out any other column to get its default."));
}

// What the worker cannot turn into UTF-8 must not get in.
void check_encoding(Datum text) {
  if (GetDatabaseEncoding() != PG_UTF8) to_utf8(bytes_of(text));
}

void check_own_event(std::string_view type, Datum payload, std::string_view table) {
  if (type.starts_with(kReservedPrefix)) {
    throw ValueError({"type", table},
                     Error(ERRCODE_RESERVED_NAME, "types that start with \"webhooks.\" are reserved",
                           "Use another prefix."));
  }
  const std::int64_t size = payload_size(payload);
  if (size > settings.max_payload_size) {
    throw ValueError({"payload", table},
                     Error(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                           "payload is too large: " + std::to_string(size) + " bytes, and the limit is " +
                               std::to_string(settings.max_payload_size),
                           "Send a reference to the data instead, or raise webhooks.max_payload_size."));
  }
}

void admit(const NullableDatum* columns) {
  const auto is_null = [&](int column) { return columns[column - 1].isnull; };
  const auto value = [&](int column) { return columns[column - 1].value; };
  static constexpr std::array kNames{"",        "id",           "tenant",  "type",       "payload",
                                     "version", "ordering_key", "subject", "deliver_at", "created_at"};
  const auto field = [](int column) { return Field{kNames[column], "outbox"}; };
  for (const int column : {outbox::kId, outbox::kTenant, outbox::kType, outbox::kPayload, outbox::kVersion,
                           outbox::kCreatedAt}) {
    require(field(column), is_null(column));
  }
  for (const int column :
       {outbox::kId, outbox::kTenant, outbox::kVersion, outbox::kOrderingKey, outbox::kSubject}) {
    // An empty key or subject is none, as CSV files and forms mean it.
    if (is_null(column) || (column >= outbox::kOrderingKey && bytes_of(value(column)).empty())) continue;
    checking(field(column), [&] { check_text(kNames[column], bytes_of(value(column))); });
  }
  for (const int column : {outbox::kId, outbox::kVersion, outbox::kPayload})
    checking(field(column), [&] { check_encoding(value(column)); });
  const std::string_view type = bytes_of(value(outbox::kType));
  const std::string_view tenant = bytes_of(value(outbox::kTenant));
  checking(field(outbox::kType), [&] { check_type(type); });

  const Micros created_at = DatumGetTimestampTz(value(outbox::kCreatedAt));
  const Micros deliver_at =
      is_null(outbox::kDeliverAt) ? created_at : DatumGetTimestampTz(value(outbox::kDeliverAt));
  if (TIMESTAMP_NOT_FINITE(deliver_at) || TIMESTAMP_NOT_FINITE(created_at)) {
    throw ValueError(field(TIMESTAMP_NOT_FINITE(created_at) ? outbox::kCreatedAt : outbox::kDeliverAt),
                     Error(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE, "deliver_at must be finite",
                           "Give a time, or leave it out."));
  }
  // A row that brings its own time was admitted elsewhere, or is the worker's, and today's limits must not
  // lose it. Publishers have the right to name the column only because some ORMs send DEFAULT for it.
  const bool is_new = take_stamp(created_at);
  if (!is_new && !may_copy_rows()) {
    throw ValueError(field(outbox::kCreatedAt),
                     Error(ERRCODE_INSUFFICIENT_PRIVILEGE, "permission denied to set created_at",
                           "Leave the column out, or give DEFAULT. To send an event later, set deliver_at."));
  }
  if (is_new) {
    check_own_event(type, value(outbox::kPayload), "outbox");
    if (tenant == kSystemTenant || tenant == "*") {
      throw ValueError(field(outbox::kTenant),
                       Error(ERRCODE_RESERVED_NAME, "the tenant \"" + std::string(tenant) + "\" is reserved",
                             "Publish for another tenant."));
    }
    checking(field(outbox::kTenant), [&] { require_tenant(tenant); });
  }
  note_published(tenant, created_at);
}

}  // namespace

WEBHOOKS_FUNCTION(admit) {
  admit(fcinfo->args);
  PG_RETURN_BOOL(true);
}

WEBHOOKS_FUNCTION(check_event) {
  require({"type"}, PG_ARGISNULL(0));
  require({"payload"}, PG_ARGISNULL(1));
  checking({"type"}, [&] { check_type(text_at(fcinfo, 0)); });
  check_own_event(text_at(fcinfo, 0), PG_GETARG_DATUM(1), "");
  checking({"payload"}, [&] { check_encoding(PG_GETARG_DATUM(1)); });
  PG_RETURN_VOID();
}

// The payload may be of any type, so it becomes text before the owner's rights are taken. Merely handling a
// value of the caller's own type can run the caller's code, such as a domain's CHECK.
WEBHOOKS_FUNCTION(send_test) {
  const auto text = [&](int index) { return Value{TEXTOID, PG_GETARG_DATUM(index), PG_ARGISNULL(index)}; };
  const Value payload = PG_ARGISNULL(2) ? text(2) : to_value(call([&] {
    Oid output = InvalidOid;
    bool varlena = false;
    getTypeOutputInfo(get_fn_expr_argtype(fcinfo->flinfo, 2), &output, &varlena);
    return static_cast<const char*>(OidOutputFunctionCall(output, PG_GETARG_DATUM(2)));
  }));
  return to_value(std::string_view(insert_test_event(text(0), text(1), payload))).datum;
}

WEBHOOKS_FUNCTION(stamp) {
  stamped_in = GetCurrentTransactionStartTimestamp();
  PG_RETURN_TIMESTAMPTZ(last_stamp = stamp());
}

WEBHOOKS_FUNCTION(new_id) { return to_value(new_id(text_at(fcinfo, 0), GetCurrentTimestamp())).datum; }

WEBHOOKS_FUNCTION(default_tenant) { return to_value(default_tenant()).datum; }

}  // namespace webhooks::pg
