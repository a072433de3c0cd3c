#pragma once

#include "server/options.h"

namespace webhooks::server {

// Listens and serves until SIGTERM or SIGINT, finishes the requests under way, and ends the process.
[[noreturn]] void serve_http(Options options);

}  // namespace webhooks::server
