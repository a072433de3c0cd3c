#include "sender/destination.h"

#include <algorithm>

#include "core/refusal.h"

namespace webhooks::sender {
namespace {

PolicyRefusal out_of_reach(const AddressClass& kind) {
  const std::string rule = "the destination's address is not public: " + std::string(kind.name);
  switch (kind.reach) {
    case Reach::kLoopback:
      return {kind.detail, rule, "For development, set webhooks.allow_loopback = on."};
    case Reach::kInternal:
      return {kind.detail, rule, "An administrator can open its network in webhooks.egress_profiles."};
    default:
      return {kind.detail, rule, "No setting opens such addresses. Use a public destination."};
  }
}

}  // namespace

Destination::Destination(Url url, const EgressPolicy& policy, std::string_view allowed_networks)
    : url_(std::move(url)),
      allow_loopback_(policy.allow_loopback),
      allow_http_(policy.allow_http),
      port_allowed_(std::ranges::count(policy.ports, url_.port) > 0),
      opened_(policy.networks),
      narrowed_(allowed_networks) {
  if (!allow_loopback_ && (!allow_http_ || opened_.empty())) check_scheme();  // otherwise the address decides
  if (auto fixed = fixed_addresses(url_.host); !fixed.empty()) {
    std::ignore = approve(std::move(fixed));
  } else if (!allow_loopback_) {  // otherwise the name may yet turn out to mean loopback
    check_port();
  }
}

std::vector<Address> Destination::approve(std::vector<Address> addresses) const {
  // localhost stands for both 127.0.0.1 and ::1. If the rules allow only one of them, that one is used, where
  // any other name would be refused.
  if (is_localhost(url_.host)) {
    const auto unreachable = [&](const Address& address) {
      return !(allow_loopback_ || opened_.contains(address)) ||
             !(narrowed_.empty() || narrowed_.contains(address));
    };
    if (!std::ranges::all_of(addresses, unreachable)) std::erase_if(addresses, unreachable);
  }
  for (const Address& address : addresses) check(address);
  return addresses;
}

void Destination::check(const Address& address) const {
  const AddressClass kind = classify(address);
  if (kind.reach != Reach::kLoopback || !allow_loopback_) {
    if (kind.reach == Reach::kForbidden || (kind.reach != Reach::kPublic && !opened_.contains(address))) {
      throw out_of_reach(kind);
    }
    // A profile's networks may include public addresses or loopback, and allow_http opens neither.
    if (!allow_http_ || kind.reach != Reach::kInternal) check_scheme();
    check_port();
  }
  if (!narrowed_.empty() && !narrowed_.contains(address)) {
    throw PolicyRefusal(Detail::kOutsideAllowedNetworks,
                        "the destination's address is outside the allowed networks",
                        "Add the networks of all its addresses, IPv4 and IPv6, to allowed_networks.");
  }
}

void Destination::check_scheme() const {
  if (url_.secure) return;
  throw PolicyRefusal(
      Detail::kHttpsRequired, "HTTPS required: the URL uses plain HTTP",
      "Use https://. An egress profile with allow_http allows HTTP to its own internal networks. For "
      "development, webhooks.allow_loopback = on allows HTTP to loopback.");
}

void Destination::check_port() const {
  if (port_allowed_) return;
  throw PolicyRefusal(Detail::kPortNotAllowed, "port " + std::to_string(url_.port) + " is not allowed",
                      "Add it to webhooks.allowed_ports, or to the ports of an egress profile.");
}

}  // namespace webhooks::sender
