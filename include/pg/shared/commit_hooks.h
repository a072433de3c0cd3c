#pragma once

// What a backend tells the worker and the launcher as its transaction ends.

#include <string_view>

#include "core/time.h"

namespace webhooks::pg {

void install_commit_hooks();

void note_published(std::string_view tenant, Micros due);
void note_changed();
void note_installed();

// Whether the current transaction has created or altered the extension.
bool is_installing();

}  // namespace webhooks::pg
