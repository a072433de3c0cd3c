#pragma once

// IP addresses, and how far each kind may be trusted as a destination. Nothing here opens a socket.

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/failure.h"

struct sockaddr;

namespace webhooks {

struct Address {
  std::array<std::uint8_t, 16> bytes{};  // IPv4 in its mapped form

  // Takes dotted decimal and IPv6 text, and none of the other spellings of inet_aton.
  static std::optional<Address> parse(const char* text);
  static Address of(const sockaddr& socket_address);

  [[nodiscard]] bool is_ipv4() const;
  [[nodiscard]] std::string host() const;  // as in a URL: IPv6 in brackets

  auto operator<=>(const Address&) const = default;
};

class Networks {
 public:
  // Comma-separated CIDRs or single addresses. Throws Refusal.
  explicit Networks(std::string_view list);

  [[nodiscard]] bool empty() const { return networks_.empty(); }

  // An IPv4 address, however it is wrapped, belongs only to IPv4 networks.
  [[nodiscard]] bool contains(const Address& address) const;

 private:
  struct Network {
    Address base;
    unsigned bits;
  };
  std::vector<Network> networks_;
};

enum class Reach : std::uint8_t {
  kPublic,
  kLoopback,   // opened by allow_loopback or an egress profile
  kInternal,   // opened by an egress profile
  kForbidden,  // opened by nothing
};

struct AddressClass {
  Reach reach;
  std::string_view name;  // such as "private"
  Detail detail;          // when a request to it is refused
};

AddressClass classify(const Address& address);

}  // namespace webhooks
