#include "pg/filter.h"

#include "pg/datum.h"

namespace webhooks::pg {

namespace {

// The parser holds nothing but memory, so its own errors need no rollback.
Datum parse(Datum payload) {
  const std::string text(bytes_of(payload));
  try {
    return call([&] { return DirectFunctionCall1(jsonb_in, CStringGetDatum(text.c_str())); });
  } catch (const Error& error) {
    const int kind = ERRCODE_TO_CATEGORY(error.sqlstate());
    if (kind == ERRCODE_DATA_EXCEPTION || kind == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
        kind == ERRCODE_FEATURE_NOT_SUPPORTED) {
      return 0;
    }
    throw;
  }
}

}  // namespace

std::optional<bool> FilterSubject::matches(Datum filter) {
  if (!parsed_) parsed_ = parse(payload_);
  const Datum subject = *parsed_;
  if (subject == 0) return std::nullopt;
  return call([&] {
    const auto contains = [&](const Jsonb* object) {
      return DatumGetBool(DirectFunctionCall2(jsonb_contains, subject, PointerGetDatum(object)));
    };
    Jsonb* root = DatumGetJsonbP(filter);
    if (!JB_ROOT_IS_ARRAY(root)) return contains(root);
    for (uint32 i = 0; i < JB_ROOT_COUNT(root); ++i) {
      if (contains(JsonbValueToJsonb(getIthJsonbValueFromContainer(&root->root, i)))) return true;
    }
    return false;
  });
}

WEBHOOKS_FUNCTION(filter_matches) {
  if (PG_ARGISNULL(0)) PG_RETURN_BOOL(true);
  const auto matches =
      PG_ARGISNULL(1) ? std::nullopt : FilterSubject(PG_GETARG_DATUM(1)).matches(PG_GETARG_DATUM(0));
  if (!matches) PG_RETURN_NULL();
  PG_RETURN_BOOL(*matches);
}

}  // namespace webhooks::pg
