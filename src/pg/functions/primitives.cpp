// Small functions that the extension's SQL builds on.

#include <algorithm>

#include "core/encoding.h"
#include "core/event_type.h"
#include "core/pasted.h"
#include "core/scheduling/health.h"
#include "core/stats.h"
#include "pg/pipeline/interest.h"
#include "pg/shared/clock.h"
#include "pg/support/datum.h"
#include "pg/support/value_error.h"

namespace webhooks::pg {

// The SQL of version 0.1.0 does not pass this last argument.
static std::string_view at_fault(FunctionCallInfo fcinfo, int index) {
  return index < PG_NARGS() ? text_at(fcinfo, index) : "";
}

WEBHOOKS_FUNCTION(fail) {
  std::string code(text_at(fcinfo, 0));
  code.resize(5, '0');
  throw ValueError({at_fault(fcinfo, 3)},
                   Error(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]),
                         std::string(text_at(fcinfo, 1)), std::string(text_at(fcinfo, 2))));
}

WEBHOOKS_FUNCTION(now) { PG_RETURN_TIMESTAMPTZ(statement_time()); }

WEBHOOKS_FUNCTION(backoff) {
  PG_RETURN_INT64(planned_backoff(PG_GETARG_INT64(0), PG_GETARG_INT64(1), PG_GETARG_INT32(2)));
}

WEBHOOKS_FUNCTION(latency_buckets) {
  return to_value(std::vector(Stats::kBucketsMs.begin(), Stats::kBucketsMs.end())).datum;
}

WEBHOOKS_FUNCTION(check_text) {
  checking({text_at(fcinfo, 0)}, [&] { check_text(text_at(fcinfo, 0), text_at(fcinfo, 1)); });
  PG_RETURN_VOID();
}

WEBHOOKS_FUNCTION(check_pattern) {
  checking({at_fault(fcinfo, 1)}, [&] { check_pattern(text_at(fcinfo, 0)); });
  PG_RETURN_VOID();
}

WEBHOOKS_FUNCTION(type_matches) {
  const std::string_view type = text_at(fcinfo, 1);
  PG_RETURN_BOOL(
      std::ranges::any_of(argument<std::vector<std::string_view>>(fcinfo, 0),
                          [&](std::string_view pattern) { return pattern_matches(pattern, type); }));
}

// Beyond ASCII, an invisible character can be a part of the text, as it is at the end of many emoji.
WEBHOOKS_FUNCTION(trim) {
  const std::string_view text = trimmed(text_at(fcinfo, 0));
  const std::string_view bare = GetDatabaseEncoding() == PG_UTF8 ? trim_pasted(text) : text;
  return to_value(std::ranges::all_of(bare, [](char c) { return (c & 0x80) == 0; }) ? bare : text).datum;
}

WEBHOOKS_FUNCTION(edit_distance) {
  const std::string_view from = text_at(fcinfo, 0);
  const std::string_view to = text_at(fcinfo, 1);
  PG_RETURN_INT32(call([&] {
    return varstr_levenshtein(from.data(), static_cast<int>(from.size()), to.data(),
                              static_cast<int>(to.size()), 1, 1, 1, false);
  }));
}

WEBHOOKS_FUNCTION(why_not_for) {
  static constexpr std::array kNames{"other_type", "other_channel", "subscribed_later", "filtered",
                                     "untestable"};
  Interest interest{
      argument<std::vector<std::string>>(fcinfo, 0), PG_ARGISNULL(1) ? kLongAgo : PG_GETARG_TIMESTAMPTZ(1),
      PG_ARGISNULL(5) ? "" : argument<std::string>(fcinfo, 2), argument<std::vector<std::string>>(fcinfo, 6)};
  std::ranges::sort(interest.channels);
  FilterInput payload{Payload(argument<Datum>(fcinfo, 5))};
  const auto why_not =
      why_not_for(interest, text_at(fcinfo, 3), argument<std::vector<std::string_view>>(fcinfo, 7),
                  argument<Micros>(fcinfo, 4), payload);
  if (!why_not) PG_RETURN_NULL();
  return to_value(kNames[static_cast<std::size_t>(*why_not)]).datum;
}

// Only the SQL of version 0.1.0 calls this, which would otherwise fail without naming the missing step.
WEBHOOKS_FUNCTION(filter_matches) {
  throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
              "the webhooks library does not match the extension's SQL",
              "Run ALTER EXTENSION webhooks UPDATE.");
}

WEBHOOKS_FUNCTION(identity) {
  const Oid extension = call([] { return get_extension_oid("webhooks", false); });
  return to_value(std::to_string(GetSystemIdentifier()) + "/" + std::to_string(MyDatabaseId) + "/" +
                  std::to_string(extension))
      .datum;
}

}  // namespace webhooks::pg
