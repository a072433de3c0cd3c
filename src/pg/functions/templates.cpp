// Checking a template, and showing what it makes of an event.

#include "core/template.h"

#include "core/ids.h"
#include "pg/store/events.h"
#include "pg/support/settings.h"
#include "pg/support/value_error.h"

namespace webhooks::pg {

WEBHOOKS_FUNCTION(check_template) {
  checking({"template"}, [&] { Template(to_utf8(text_at(fcinfo, 0))).check(); });
  PG_RETURN_VOID();
}

// The arguments are a subscription's template and envelope, and an event's type and payload.
WEBHOOKS_FUNCTION(body) {
  Event event;
  event.created_at = GetCurrentTimestamp();
  const std::string id = new_id("evt_", event.created_at);
  event.id = id;
  event.version = "1";
  event.type = text_at(fcinfo, 2);
  event.payload = Payload(PG_GETARG_DATUM(3));
  auto envelope = event.envelope();
  if (!PG_ARGISNULL(0)) {
    const Template body_template(to_utf8(text_at(fcinfo, 0)));
    body_template.check();
    envelope = body_template.render(*envelope, [](std::int64_t size) {
      if (size <= settings.max_payload_size) return true;
      throw ValueError({"payload"},
                       Error(ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                             "the template makes a body that is too large: " + std::to_string(size) +
                                 " bytes, and the limit is " + std::to_string(settings.max_payload_size),
                             "Use less of the payload in the template, or raise webhooks.max_payload_size."));
    });
  }
  const std::string body(envelope->body(PG_GETARG_BOOL(1)));
  const std::string_view converted =
      call([&] { return pg_any_to_server(body.c_str(), static_cast<int>(body.size()), PG_UTF8); });
  return to_value(converted).datum;
}

}  // namespace webhooks::pg
