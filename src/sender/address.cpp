#include "sender/address.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "core/encoding.h"
#include "core/refusal.h"

namespace webhooks {
namespace {

constexpr std::size_t kIpv4Offset = 12;
constexpr std::array<std::uint8_t, kIpv4Offset> kMappedPrefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr std::array<std::uint8_t, kIpv4Offset> kNat64Prefix = {0, 0x64, 0xff, 0x9b};

struct Range {
  std::string_view networks;
  AddressClass kind;
};

// The first match counts.
constexpr Range kRanges[] = {
    {"169.254.169.254, 168.63.129.16, 100.100.100.200, 192.0.0.192, "
     "fd00:ec2::/32, fd20:ce::254, fd00:c1::a9fe:a9fe",
     {Reach::kForbidden, "cloud metadata", Detail::kMetadataAddress}},
    {"0.0.0.0/8, ::", {Reach::kForbidden, "unspecified", Detail::kUnspecifiedAddress}},
    {"127.0.0.0/8, ::1", {Reach::kLoopback, "loopback", Detail::kLoopbackAddress}},
    {"169.254.0.0/16, fe80::/10", {Reach::kForbidden, "link-local", Detail::kLinkLocalAddress}},
    {"224.0.0.0/4, ff00::/8", {Reach::kForbidden, "multicast", Detail::kMulticastAddress}},
    {"255.255.255.255", {Reach::kForbidden, "broadcast", Detail::kBroadcastAddress}},
    {"::/96", {Reach::kForbidden, "IPv4-compatible", Detail::kTunnelAddress}},
    {"10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, fc00::/7, fec0::/10",
     {Reach::kInternal, "private", Detail::kPrivateAddress}},
    {"100.64.0.0/10", {Reach::kInternal, "carrier-grade NAT", Detail::kCarrierNatAddress}},
    {"192.0.2.0/24, 198.51.100.0/24, 203.0.113.0/24, 2001:db8::/32, 3fff::/20",
     {Reach::kInternal, "documentation", Detail::kDocumentationAddress}},
    {"198.18.0.0/15", {Reach::kInternal, "benchmarking", Detail::kReservedAddress}},
    {"192.88.99.0/24, 2002::/16", {Reach::kInternal, "6to4", Detail::kTunnelAddress}},
    {"2001::/32", {Reach::kInternal, "Teredo", Detail::kTunnelAddress}},
    {"192.0.0.0/24, 240.0.0.0/4, 2001::/23", {Reach::kInternal, "reserved", Detail::kReservedAddress}},
    {"0.0.0.0/0, 2000::/3", {Reach::kPublic, "public", Detail::kNone}},
};

Address from_ipv4(const void* four_bytes) {
  Address address;
  std::ranges::copy(kMappedPrefix, address.bytes.begin());
  std::memcpy(&address.bytes[kIpv4Offset], four_bytes, 4);
  return address;
}

bool is_nat64(const Address& address) {
  return std::equal(kNat64Prefix.begin(), kNat64Prefix.end(), address.bytes.begin());
}

bool share_prefix(const Address& a, const Address& b, unsigned bits) {
  const unsigned whole = bits / 8;
  const unsigned rest = bits % 8;
  return std::memcmp(a.bytes.data(), b.bytes.data(), whole) == 0 &&
         (rest == 0 || (a.bytes[whole] ^ b.bytes[whole]) >> (8 - rest) == 0);
}

}  // namespace

std::optional<Address> Address::parse(const char* text) {
  Address address;
  if (inet_pton(AF_INET, text, address.bytes.data()) == 1) return from_ipv4(address.bytes.data());
  if (inet_pton(AF_INET6, text, address.bytes.data()) == 1) return address;
  return std::nullopt;
}

Address Address::of(const sockaddr& socket_address) {
  if (socket_address.sa_family == AF_INET) {
    return from_ipv4(&reinterpret_cast<const sockaddr_in&>(socket_address).sin_addr);
  }
  return std::bit_cast<Address>(reinterpret_cast<const sockaddr_in6&>(socket_address).sin6_addr);
}

bool Address::is_ipv4() const {
  return std::equal(kMappedPrefix.begin(), kMappedPrefix.end(), bytes.begin());
}

std::string Address::host() const {
  char text[INET6_ADDRSTRLEN];
  if (is_ipv4()) return inet_ntop(AF_INET, &bytes[kIpv4Offset], text, sizeof text);
  return std::string("[") + inet_ntop(AF_INET6, bytes.data(), text, sizeof text) + "]";
}

Networks::Networks(std::string_view list) {
  for (list = trimmed(list); !list.empty();) {
    const std::string_view item = trimmed(list.substr(0, list.find(',')));
    list.remove_prefix(std::min(list.find(','), list.size() - 1) + 1);

    const std::size_t slash = item.find('/');
    const std::string text(item.substr(0, slash));
    const auto base = Address::parse(text.c_str());
    const unsigned width = text.find(':') == std::string::npos ? 32 : 128;
    unsigned bits = width;
    bool valid = base.has_value();
    if (slash != std::string_view::npos) {
      const char* end = item.data() + item.size();
      const auto parsed = std::from_chars(item.data() + slash + 1, end, bits);
      valid = valid && parsed.ec == std::errc() && parsed.ptr == end && bits <= width;
    }
    if (!valid) throw Refusal("a network is not in CIDR notation", "Write it like 203.0.113.0/24.");
    networks_.push_back({*base, bits + 128 - width});
  }
}

bool Networks::contains(const Address& address) const {
  const Address plain = is_nat64(address) ? from_ipv4(&address.bytes[kIpv4Offset]) : address;
  return std::ranges::any_of(networks_, [&](const Network& network) {
    return network.base.is_ipv4() == plain.is_ipv4() && share_prefix(network.base, plain, network.bits);
  });
}

AddressClass classify(const Address& address) {
  static const auto parsed = [] {
    std::vector<Networks> all;
    for (const Range& range : kRanges) all.emplace_back(range.networks);
    return all;
  }();
  for (std::size_t i = 0; i < parsed.size(); ++i) {
    if (!parsed[i].contains(address)) continue;
    AddressClass kind = kRanges[i].kind;
    // Behind a NAT64 gateway, loopback is the gateway's own.
    if (kind.reach == Reach::kLoopback && is_nat64(address)) kind.reach = Reach::kForbidden;
    return kind;
  }
  return {Reach::kInternal, "reserved", Detail::kReservedAddress};
}

}  // namespace webhooks
