// The public ids that are not stored, and the ways from an id back to its rows.

#include "core/ids.h"

#include "pg/support/datum.h"

namespace webhooks::pg {

namespace {

// An insert makes the event's id and then its created_at, nearly always within this time.
constexpr Micros kIdLead = 64;

}  // namespace

WEBHOOKS_FUNCTION(subscription_key) { PG_RETURN_INT64(subscription_key(text_at(fcinfo, 0))); }

WEBHOOKS_FUNCTION(delivery_id) {
  return to_value(delivery_id(PG_GETARG_TIMESTAMPTZ(0), text_at(fcinfo, 1), text_at(fcinfo, 2),
                              text_at(fcinfo, 3)))
      .datum;
}

WEBHOOKS_FUNCTION(message_id) {
  return to_value(message_id(PG_GETARG_TIMESTAMPTZ(0), text_at(fcinfo, 1), text_at(fcinfo, 2))).datum;
}

WEBHOOKS_FUNCTION(attempt_id) {
  return to_value(attempt_id(PG_GETARG_TIMESTAMPTZ(0), PG_GETARG_INT64(1), PG_GETARG_TIMESTAMPTZ(2))).datum;
}

WEBHOOKS_FUNCTION(id_key) { return to_value(id_key(text_at(fcinfo, 0))).datum; }

WEBHOOKS_FUNCTION(id_keys) {
  std::vector<Datum> keys;
  for (const std::string_view id : from_datum<std::vector<std::string_view>>(PG_GETARG_DATUM(0)))
    keys.push_back(to_value(id_key(id)).datum);
  return array_value(BYTEAOID, keys).datum;
}

WEBHOOKS_FUNCTION(id_digest) { PG_RETURN_INT64(id_digest(text_at(fcinfo, 0), text_at(fcinfo, 1))); }

WEBHOOKS_FUNCTION(id_tells_time) {
  const auto made_at = generated_at(text_at(fcinfo, 0));
  const Micros created_at = PG_GETARG_TIMESTAMPTZ(1);
  PG_RETURN_BOOL(made_at && *made_at <= created_at && created_at <= *made_at + kIdLead);
}

WEBHOOKS_FUNCTION(event_clues) {
  const auto created_at = time_of_id("dlv_", text_at(fcinfo, 0));
  if (!created_at) PG_RETURN_NULL();
  return record(fcinfo, {to_value(Timestamp{*created_at}), to_value(time_key(*created_at - kIdLead)),
                         to_value(time_key(*created_at))});
}

}  // namespace webhooks::pg
