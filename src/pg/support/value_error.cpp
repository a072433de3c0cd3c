#include "pg/support/value_error.h"

#include "core/refusal.h"

namespace webhooks::pg {

ValueError::ValueError(const Field& field, const Error& error)
    : Error(error), column_(field.name.substr(field.name.rfind(' ') + 1)), table_(field.table) {
  if (!table_.empty()) return;
  const char* table = call([] { return GetConfigOption("webhooks_error.table_name", true, false); });
  if (table != nullptr) table_ = table;
}

void rethrow_about(const Field& field) {
  try {
    throw;
  } catch (const ValueError&) {
    throw;
  } catch (const Error& error) {
    throw ValueError(field, error);
  } catch (const Refusal& refusal) {
    throw ValueError(field, Error(ERRCODE_INVALID_PARAMETER_VALUE, refusal.what(), refusal.hint()));
  }
}

}  // namespace webhooks::pg
