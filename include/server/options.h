#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "server/portal.h"

namespace webhooks::server {

// What the command line and the environment set. The defaults are in options.cpp.
struct Options {
  std::string host;
  std::string port;
  std::string database;
  std::string public_url;
  std::size_t pool_size = 0;
  std::size_t max_connections = 0;
  std::size_t max_body_size = 0;
  std::size_t rate = 0;
  std::size_t tenant_rate = 0;
  std::size_t query_timeout = 0;  // in seconds, like the next two
  std::size_t client_timeout = 0;
  std::size_t idle_timeout = 0;
  Portal portal;
};

// Throws std::invalid_argument. For --help and --version it prints the answer and exits.
Options parse_options(std::span<char*> arguments);

}  // namespace webhooks::server
