#pragma once

#include "pg/support/postgres.h"

namespace webhooks::pg {

// Tests one payload against filters, parsing it once and only if asked.
class FilterSubject {
 public:
  explicit FilterSubject(Datum payload) : payload_(payload) {}

  // Nothing for json that jsonb cannot hold, such as \u0000 or 1e999999.
  std::optional<bool> matches(Datum filter);

 private:
  Datum payload_;
  std::optional<Datum> parsed_;  // 0 if it cannot be
};

}  // namespace webhooks::pg
