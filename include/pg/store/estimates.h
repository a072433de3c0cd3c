#pragma once

namespace webhooks::pg {

// Keeps the planner from taking one of the extension's tables for empty when it has pages.
void install_estimate_hook();

}  // namespace webhooks::pg
