#pragma once

#include "pg/support/payload.h"

namespace webhooks::pg {

// Tests one payload against filters, parsing it once and only if asked.
class FilterInput {
 public:
  explicit FilterInput(Payload payload) : payload_(payload) {}

  // Whether the payload contains the filter, as @> would say. The filter is the bytes of a jsonb value. A
  // value in the payload that jsonb cannot hold, such as "\u0000" or 1e999999, equals nothing. The result is
  // empty if the filter needs too many comparisons or too deep ones.
  std::optional<bool> matches(std::string_view filter);

 private:
  Payload payload_;
  std::optional<Datum> parsed_;  // 0 if it is not valid as jsonb
  Datum repaired_ = 0;           // what repair_for_jsonb() has made of such a payload
  int repaired_depth_ = 0;       // the depth that it was given
};

}  // namespace webhooks::pg
