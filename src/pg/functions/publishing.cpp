// What runs in a publisher's transaction.

#include "core/event_type.h"
#include "core/ids.h"
#include "pg/functions/access.h"
#include "pg/shared/clock.h"
#include "pg/shared/commit_hooks.h"
#include "pg/shared/memory.h"
#include "pg/store/captured_events.h"
#include "pg/store/outbox_checks.h"
#include "pg/support/datum.h"
#include "pg/support/settings.h"
#include "pg/support/value_error.h"

namespace webhooks::pg {

namespace {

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

// Until an update, the SQL of version 0.1.0 passes only the first nine columns.
void admit(std::span<const NullableDatum> columns) {
  OutboxRow row;
  row.fill(kNull);
  std::ranges::transform(columns.first(std::min(columns.size(), row.size())), row.begin(),
                         [](const NullableDatum& given) {
                           return Value{InvalidOid, given.value, given.isnull};
                         });
  check_values(row);
  const std::string_view tenant = bytes_of(row[outbox::kTenant].datum);
  const Micros created_at = DatumGetTimestampTz(row[outbox::kCreatedAt].datum);
  const Value& relay_at = row[outbox::kRelayAt];

  // A row that brings its own time was admitted elsewhere, or is the worker's, and today's limits must not
  // lose it. Publishers have the right to name these columns only because some ORMs send DEFAULT for them.
  const bool is_new = created_at_default.take(created_at);
  const bool sets_relay_at = !relay_at.null && !relay_at_default.take(DatumGetTimestampTz(relay_at.datum));
  if ((!is_new || sets_relay_at || !row[outbox::kPublishedAt].null) && !may_copy_rows()) {
    const outbox::Column other = sets_relay_at ? outbox::kRelayAt : outbox::kPublishedAt;
    const Field field = outbox_field(is_new ? other : outbox::kCreatedAt);
    throw ValueError(
        field, Error(ERRCODE_INSUFFICIENT_PRIVILEGE, "permission denied to set " + std::string(field.name),
                     "Leave the column out, or give DEFAULT. To send an event later, set deliver_at."));
  }
  if (is_new) {
    check_own_type(bytes_of(row[outbox::kType].datum), "outbox");
    check_payload_size(payload_size(row[outbox::kPayload].datum), "outbox");
    check_own_tenant(tenant);
    checking(outbox_field(outbox::kTenant), [&] { require_tenant(tenant); });
  }
  // A source's created_at is by another clock, and may lie after the row's place.
  note_published(tenant,
                 relay_at.null ? created_at : std::min(created_at, DatumGetTimestampTz(relay_at.datum)));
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
  check_present({"type"}, PG_ARGISNULL(0));
  check_present({"payload"}, PG_ARGISNULL(1));
  checking({"type"}, [&] { check_type(text_at(fcinfo, 0)); });
  check_own_type(text_at(fcinfo, 0), "");
  check_payload_size(payload_size(PG_GETARG_DATUM(1)), "");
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
