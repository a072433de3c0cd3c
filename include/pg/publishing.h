#pragma once

#include "pg/postgres.h"

namespace webhooks::pg {

// The size of a json value's text, without reading it from TOAST.
std::int64_t payload_size(Datum payload);

}  // namespace webhooks::pg
