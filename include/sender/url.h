#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sender/address.h"

namespace webhooks::sender {

struct Url {
  std::string normal;
  std::string origin;  // with the port always written
  std::string host;    // lower-case ASCII; IPv6 in brackets
  std::uint16_t port = 0;
  bool secure = false;
};

// Throws Refusal for a URL that no policy could allow.
Url parse_url(std::string_view text);

// "https://host:port/", out of a URL in normal form.
std::string_view root_of(std::string_view url);

// Appends a path and its query, percent-encoding what RFC 3986 forbids there. Escapes stay as they are, so
// encoding twice changes nothing.
void append_encoded(std::string& out, std::string_view path);

// Where a Location header points, as an absolute URL without the parts that may hold a secret: credentials,
// query and fragment. Empty unless that is a valid HTTP or HTTPS URL.
std::string redirect_target(const std::string& requested, std::string_view location);

struct Proxy {
  std::string host;
  std::uint16_t port = 0;
  std::string credentials;  // "user:password@", still percent-encoded, or empty
};

// [http://][user:password@]host[:port]. Throws Refusal.
Proxy parse_proxy(std::string_view text);

bool is_localhost(std::string_view host);

// What a literal address or localhost stands for; empty for a name that needs DNS.
std::vector<Address> fixed_addresses(const std::string& host);

}  // namespace webhooks::sender
