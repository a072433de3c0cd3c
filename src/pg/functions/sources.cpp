// What the SQL of sources needs from the library.

#include "pg/pipeline/keyring_reading.h"
#include "pg/shared/collector_lock.h"
#include "pg/support/conninfo.h"
#include "pg/support/datum.h"
#include "pg/support/value_error.h"

namespace webhooks::pg {

WEBHOOKS_FUNCTION(seal_conninfo) {
  const std::string_view text = to_utf8(text_at(fcinfo, 1));
  checking({"conninfo"}, [&] { return Conninfo(text); });
  return to_value(current_keyring().seal(text, source_context(text_at(fcinfo, 0)))).datum;
}

WEBHOOKS_FUNCTION(reseal_conninfo) {
  const std::string context = source_context(text_at(fcinfo, 0));
  const Keyring keyring = current_keyring();
  const auto text = keyring.open(text_at(fcinfo, 1), context);
  if (!text) PG_RETURN_NULL();
  return to_value(keyring.seal(*text, context)).datum;
}

WEBHOOKS_FUNCTION(has_collector) { PG_RETURN_BOOL(has_collector(MyDatabaseId)); }

}  // namespace webhooks::pg
