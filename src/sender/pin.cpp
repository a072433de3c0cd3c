#include "sender/pin.h"

#include <algorithm>

namespace webhooks::sender {
namespace {

std::uint64_t next_id() {
  static std::uint64_t last = 0;
  return ++last;
}

curl_slist* list_of(const std::string& entry) { return allocated(curl_slist_append(nullptr, entry.c_str())); }

}  // namespace

Pin::Pin(const Url& url, std::shared_ptr<const TlsSettings> tls, SessionPlace session,
         std::vector<Address> targets, const std::optional<Proxy>& proxy, std::vector<Address> peers)
    : id_(next_id()),
      tls_(std::move(tls)),
      session_(std::move(session)),
      targets_(std::move(targets)),
      peers_(std::move(peers)) {
  const std::string alias =
      "pin" + std::to_string(id_) + ".invalid:" + std::to_string(proxy ? proxy->port : url.port);

  std::string entry = "+" + alias + ":";  // with the plus, libcurl forgets the entry in time
  for (const Address& peer : peers_) entry += peer.host() + ",";
  entry.pop_back();
  resolve_.reset(list_of(entry));

  if (proxy) {
    proxy_ = "http://" + proxy->credentials + alias;
    for (const Address& target : targets_) {
      connect_to_.emplace_back(list_of("::" + target.host() + ":" + std::to_string(url.port)));
    }
  } else {
    connect_to_.emplace_back(list_of("::" + alias));
  }
}

bool Pin::may_dial(const Address& peer) const { return std::ranges::find(peers_, peer) != peers_.end(); }

const Address& Pin::aim(CURL* handle) const {
  curl_easy_setopt(handle, CURLOPT_RESOLVE, resolve_.get());
  curl_easy_setopt(handle, CURLOPT_CONNECT_TO, connect_to_[current_].get());
  curl_easy_setopt(handle, CURLOPT_PROXY, proxy_.c_str());  // when empty, it overrides the environment
  return targets_[current_];
}

void Pin::give_up_on(const Address& target) {
  if (targets_[current_] == target) current_ = (current_ + 1) % connect_to_.size();
}

}  // namespace webhooks::sender
