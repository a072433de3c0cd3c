#pragma once

#include "pg/store/installation.h"

namespace webhooks::pg {

// The first thing that the launcher, a worker or a collector does.
void handle_signals();

// Sets up the session of a worker or a collector, and looks for the extension.
Installation connect_to(Oid database);
Installation look_for_extension();

}  // namespace webhooks::pg
