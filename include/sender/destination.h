#pragma once

#include <string_view>
#include <vector>

#include "core/messages.h"
#include "sender/address.h"
#include "sender/url.h"

namespace webhooks::sender {

// The egress rules as they apply to one URL: the same code judges a Check and a Request.
// Each member throws Refusal.
class Destination {
 public:
  // Applies every rule that needs no DNS.
  Destination(Url url, const Policy& policy, std::string_view allowed_networks);

  [[nodiscard]] const Url& url() const { return url_; }

  // The addresses to connect to, out of those that the host stands for.
  [[nodiscard]] std::vector<Address> approve(std::vector<Address> addresses) const;

 private:
  void check(const Address& address) const;
  void check_scheme() const;
  void check_port() const;

  Url url_;
  bool allow_loopback_;
  bool port_allowed_;
  Networks opened_;
  Networks narrowed_;
};

}  // namespace webhooks::sender
