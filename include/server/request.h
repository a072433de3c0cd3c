#pragma once

// The parts of a request that the server reads itself. Everything else is left to the database.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace webhooks::server {

inline constexpr std::size_t kMaxNesting = 256;

// Every text here is bytes from a client, and need not be UTF-8.
struct Request {
  std::string method;
  std::vector<std::string> path;   // its decoded segments
  std::vector<std::string> query;  // decoded names and values in turn
  std::string raw_query;
  std::string token;  // its SHA-256, or empty
  std::string idempotency_key;
  std::string body;     // with {} in place of the payload
  std::string payload;  // empty unless the body's member of that name is an object
  bool has_final_slash = false;
  bool accepts_gzip = false;

  // False if the target is no path, or has a malformed escape.
  bool set_target(std::string_view target);
  void set_authorization(std::string_view header);
  // False if the JSON nests deeper than kMaxNesting. The payload is set apart because PostgreSQL stores JSON
  // that it refuses to take a member from, such as a string with \u0000.
  bool set_body(std::string json);

  [[nodiscard]] bool only_reads() const { return method == "GET" || method == "HEAD"; }
  // The {app_id} of /api/v1/app/{app_id}/..., or nothing.
  [[nodiscard]] std::string_view application() const;
  [[nodiscard]] bool creates_message() const;
};

}  // namespace webhooks::server
