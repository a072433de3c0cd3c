#pragma once

#include <curl/curl.h>

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sender/address.h"
#include "sender/handshake.h"
#include "sender/loop.h"
#include "sender/patience.h"
#include "sender/tls.h"
#include "sender/url.h"

namespace webhooks::sender {

class Transfer;

// One origin under one policy, tied to the addresses that passed it.
//
// libcurl picks a connection to reuse by its host name, whatever address or policy it was opened for. So each
// pin has a made-up name of its own, which libcurl is told to connect to, and which stands for exactly these
// addresses. Through a proxy the made-up name is the proxy's, and the proxy is given a literal address.
// Either way no two pins share a connection.
class Pin {
 public:
  // The targets are the receiver's addresses. The peers are those that we connect to: the proxy's, or else
  // the targets again.
  Pin(const Url& url, std::shared_ptr<const TlsSettings> tls, SessionPlace session,
      std::vector<Address> targets, const std::optional<Proxy>& proxy, std::vector<Address> peers);

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] const TlsSettings& tls() const { return *tls_; }
  [[nodiscard]] const SessionPlace& session() const { return session_; }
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

  // Kept up by Sockets.
  using Ends = std::pair<Address, int>;  // the peer's address and our port
  std::map<Ends, int> descriptors;
  int connections = 0;  // that are open, or being opened

  // Kept up by Transport.
  HostLoad load;
  std::deque<Transfer*> waiting;  // for a connection

  // Kept up by ConnectionQueue.
  bool queued = false;
  Micros put_off_until = kLongAgo;

 private:
  using List = Owned<curl_slist, curl_slist_free_all>;

  std::uint64_t id_;
  std::shared_ptr<const TlsSettings> tls_;
  SessionPlace session_;
  std::vector<Address> targets_;
  std::vector<Address> peers_;
  std::string proxy_;
  List resolve_;
  std::vector<List> connect_to_;
  std::size_t current_ = 0;
};

}  // namespace webhooks::sender
