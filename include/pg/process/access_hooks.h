#pragma once

namespace webhooks::pg {

// Enforces the rules of access that GRANT and triggers cannot express.
void install_access_hooks();

}  // namespace webhooks::pg
