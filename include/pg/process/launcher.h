#pragma once

namespace webhooks::pg {

// The launcher keeps one worker running in each database that has the extension.
void register_launcher();

}  // namespace webhooks::pg
