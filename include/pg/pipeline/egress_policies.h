#pragma once

#include <string>

#include "core/messages.h"

namespace webhooks::pg {

// The default egress policy and one for each egress profile, with their files read. A file that cannot be
// read makes its policy unusable rather than weaker, and is named in `problem`. Needs a transaction and the
// right to read egress_profiles.
Configure load_egress_policies(std::string& problem);

}  // namespace webhooks::pg
