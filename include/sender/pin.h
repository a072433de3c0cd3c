#pragma once

#include <curl/curl.h>

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sender/address.h"
#include "sender/loop.h"
#include "sender/tls.h"
#include "sender/url.h"

namespace webhooks::sender {

class Transfer;

// One origin under one policy, tied to the addresses that passed it.
//
// libcurl reuses connections by name, never by address. So each pin has a made-up name of its own,
// which libcurl is told to connect to, and which stands for exactly these addresses. Through a proxy
// the made-up name is the proxy's, and the proxy is given a literal address. Either way no two pins
// share a connection.
class Pin {
 public:
  // Without a proxy, the peers are the targets.
  Pin(const Url& url, std::shared_ptr<const TlsSettings> tls, std::vector<Address> targets,
      const std::optional<Proxy>& proxy, std::vector<Address> peers);

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] const TlsSettings& tls() const { return *tls_; }
  [[nodiscard]] bool proxied() const { return !proxy_.empty(); }
  [[nodiscard]] bool may_dial(const Address& peer) const;
  [[nodiscard]] bool stands_for(const std::vector<Address>& targets,
                                const std::vector<Address>& peers) const {
    return targets == targets_ && peers == peers_;
  }

  // Points the handle at this pin. Returns the address that a proxy will be asked for.
  const Address& aim(CURL* handle) const;

  // A proxy takes one address at a time: after a failure, the next is tried.
  void give_up_on(const Address& target);

  // The transport's account.
  int connections = 0;
  int running = 0;
  std::deque<Transfer*> waiting;
  bool in_line = false;

 private:
  using List = Owned<curl_slist, curl_slist_free_all>;

  std::uint64_t id_;
  std::shared_ptr<const TlsSettings> tls_;
  std::vector<Address> targets_;
  std::vector<Address> peers_;
  std::string proxy_;
  List resolve_;
  std::vector<List> connect_to_;
  std::size_t turn_ = 0;
};

}  // namespace webhooks::sender
