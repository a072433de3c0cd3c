#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace webhooks::pg {

// The server writes these; a string is never null. SQL reads the retention settings by itself.
struct Settings {
  bool enabled;
  bool allow_loopback;
  bool require_allowlist;
  bool require_verification;
  int max_concurrency;
  int max_host_concurrency;
  int max_inflight_bytes;
  int max_rate;
  int max_payload_size;
  int response_excerpt_size;
  int senders;
  char* keyring_file;
  char* keyring_command;
  char* allowed_ports;
  char* ca_file;
  char* dns_servers;
  char* proxy;
  char* tenant;
  char* actor;
};

inline constexpr int kMaxSenders = 16;

extern Settings settings;

void define_settings();
// For a background worker. True if it has read the configuration again.
bool reload_if_asked();

std::vector<std::uint16_t> allowed_ports();
std::string dns_servers();  // comma-separated

// webhooks.tenant, else "default".
std::string_view default_tenant();

}  // namespace webhooks::pg
