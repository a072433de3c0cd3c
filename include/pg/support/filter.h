#pragma once

#include "pg/support/payload.h"

namespace webhooks::pg {

// Tests one payload against filters, parsing it once and only if asked.
class FilterSubject {
 public:
  explicit FilterSubject(Payload payload) : payload_(payload) {}

  // Whether the payload contains the filter, which is the bytes of a jsonb value, as @> would say. A value
  // that jsonb cannot hold, such as
  // "\u0000" or 1e999999, equals nothing. No answer if the filter itself asks for too many comparisons or too
  // deep ones.
  std::optional<bool> matches(std::string_view filter);

 private:
  Payload payload_;
  std::optional<Datum> parsed_;  // 0 if it is not valid as jsonb
  Datum repaired_ = 0;           // then this stands in for it
  int repaired_depth_ = 0;       // to this depth
};

}  // namespace webhooks::pg
