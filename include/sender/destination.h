#pragma once

#include <string_view>
#include <vector>

#include "core/messages.h"
#include "sender/address.h"
#include "sender/url.h"

namespace webhooks::sender {

// A URL that is well formed, but that the policy does not allow.
class PolicyRefusal : public Refusal {
 public:
  PolicyRefusal(Detail why, const std::string& rule, std::string hint)
      : Refusal(rule, std::move(hint)), detail(why) {}

  Detail detail;
};

// The egress rules as they apply to one URL: the same code judges a Check and a Request.
// Each member throws PolicyRefusal.
class Destination {
 public:
  // Applies every rule that needs no DNS.
  Destination(Url url, const EgressPolicy& policy, std::string_view allowed_networks);

  [[nodiscard]] const Url& url() const { return url_; }

  // The addresses to connect to, out of those that the host stands for.
  [[nodiscard]] std::vector<Address> approve(std::vector<Address> addresses) const;

 private:
  void check(const Address& address) const;
  void check_scheme() const;
  void check_port() const;

  Url url_;
  bool allow_loopback_;
  bool allow_http_;
  bool port_allowed_;
  Networks opened_;
  Networks narrowed_;
};

}  // namespace webhooks::sender
