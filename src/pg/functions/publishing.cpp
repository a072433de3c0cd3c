// What runs in a publisher's transaction.

#include "core/encoding.h"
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

// The arguments of _admit, counted from 1. Until an update, the SQL of version 0.1.0 passes only the first
// nine.
namespace outbox {
enum Column {
  kId = 1,
  kTenant,
  kType,
  kPayload,
  kVersion,
  kOrderingKey,
  kSubject,
  kDeliverAt,
  kCreatedAt,
  kRelayAt,
  kChannels
};
}

constexpr int kMaxChannels = 100;  // of an event

// Remembers the stamp that a column's default has just produced, so that _admit can tell it from a time that
// the publisher supplied.
class DefaultStamp {
 public:
  Micros draw() {
    drawn_in_ = GetCurrentTransactionStartTimestamp();
    return latest_ = stamp();
  }
  // Whether this time came from the default. A stamp serves one row, in the transaction that drew it.
  bool take(Micros time) {
    return time == latest_ && std::exchange(drawn_in_, kLongAgo) == GetCurrentTransactionStartTimestamp();
  }

 private:
  Micros latest_ = kLongAgo;
  Micros drawn_in_ = kLongAgo;
};

DefaultStamp created_at_default;
DefaultStamp relay_at_default;

void require(const Field& field, bool null) {
  if (!null) return;
  throw ValueError(
      field, Error(ERRCODE_NOT_NULL_VIOLATION, std::string(field.name) + " must not be null",
                   "An event needs a type and a payload. Leave out any other column to get its default."));
}

// Refuses text that cannot be converted to UTF-8, since the worker could never send it.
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

void check_channels(Datum channels) {
  const auto [count, has_null] = call([&] {
    ArrayType* array = DatumGetArrayTypeP(channels);
    return std::pair(ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)), array_contains_nulls(array));
  });
  if (count > kMaxChannels) {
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

void admit(std::span<const NullableDatum> columns) {
  const auto is_null = [&](int column) { return column > std::ssize(columns) || columns[column - 1].isnull; };
  const auto value = [&](int column) { return columns[column - 1].value; };
  static constexpr std::array kNames{"",           "id",         "tenant",       "type",
                                     "payload",    "version",    "ordering_key", "subject",
                                     "deliver_at", "created_at", "relay_at",     "channels"};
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
  if (!is_null(outbox::kChannels)) {
    checking(field(outbox::kChannels), [&] { check_channels(value(outbox::kChannels)); });
  }

  const Micros created_at = DatumGetTimestampTz(value(outbox::kCreatedAt));
  const Micros deliver_at =
      is_null(outbox::kDeliverAt) ? created_at : DatumGetTimestampTz(value(outbox::kDeliverAt));
  if (TIMESTAMP_NOT_FINITE(deliver_at) || TIMESTAMP_NOT_FINITE(created_at)) {
    throw ValueError(field(TIMESTAMP_NOT_FINITE(created_at) ? outbox::kCreatedAt : outbox::kDeliverAt),
                     Error(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE, "deliver_at must be finite",
                           "Give a time, or leave it out."));
  }
  // A row that brings its own time was admitted elsewhere, or is the worker's, and today's limits must not
  // lose it. Publishers have the right to name the two columns only because some ORMs send DEFAULT for them.
  const bool is_new = created_at_default.take(created_at);
  const bool sets_relay_at =
      !is_null(outbox::kRelayAt) && !relay_at_default.take(DatumGetTimestampTz(value(outbox::kRelayAt)));
  if ((!is_new || sets_relay_at) && !may_copy_rows()) {
    const int column = is_new ? outbox::kRelayAt : outbox::kCreatedAt;
    throw ValueError(
        field(column),
        Error(ERRCODE_INSUFFICIENT_PRIVILEGE, std::string("permission denied to set ") + kNames[column],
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

// The payload may be of any type, so it becomes text before the owner's rights are taken. Merely handling a
// value of the caller's own type can run the caller's code, such as a domain's CHECK.
Datum with_test_event(FunctionCallInfo fcinfo, std::string (*act)(Value, Value, Value)) {
  const auto given = [&](int index) { return Value{TEXTOID, PG_GETARG_DATUM(index), PG_ARGISNULL(index)}; };
  const Value payload = PG_ARGISNULL(2) ? given(2) : to_value(call([&] {
    Oid output = InvalidOid;
    bool varlena = false;
    getTypeOutputInfo(get_fn_expr_argtype(fcinfo->flinfo, 2), &output, &varlena);
    return static_cast<const char*>(OidOutputFunctionCall(output, PG_GETARG_DATUM(2)));
  }));
  // SQL's own cast would refuse text that is not JSON without naming the argument.
  if (!PG_ARGISNULL(2)) {
    checking({"payload"}, [&] {
      call([&] { DirectFunctionCall1(json_in, CStringGetDatum(TextDatumGetCString(payload.datum))); });
    });
  }
  return to_value(std::string_view(act(given(0), given(1), payload))).datum;
}

}  // namespace

WEBHOOKS_FUNCTION(admit) {
  admit({fcinfo->args, static_cast<std::size_t>(PG_NARGS())});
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

WEBHOOKS_FUNCTION(send_test) { return with_test_event(fcinfo, insert_test_event); }

WEBHOOKS_FUNCTION(preview) { return with_test_event(fcinfo, preview_test_event); }

WEBHOOKS_FUNCTION(stamp) { PG_RETURN_TIMESTAMPTZ(created_at_default.draw()); }

WEBHOOKS_FUNCTION(relay_stamp) { PG_RETURN_TIMESTAMPTZ(relay_at_default.draw()); }

WEBHOOKS_FUNCTION(new_id) { return to_value(new_id(text_at(fcinfo, 0), GetCurrentTimestamp())).datum; }

WEBHOOKS_FUNCTION(default_tenant) { return to_value(default_tenant()).datum; }

}  // namespace webhooks::pg
