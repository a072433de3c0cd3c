#pragma once

#include "pg/store/installation.h"

namespace webhooks::pg {

// For a worker or a collector that has connected to its database. The `first` look also sets up the session.
Installation look_for_extension(bool first);

}  // namespace webhooks::pg
