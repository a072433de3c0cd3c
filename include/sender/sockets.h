#pragma once

#include <curl/curl.h>

#include <functional>
#include <memory>
#include <vector>

#include "sender/loop.h"
#include "sender/pin.h"

namespace webhooks::sender {

// Opens, watches and closes libcurl's sockets, and keeps each pin's count of connections.
class Sockets {
 public:
  // Called with the owner given to watch(), the descriptor and CURL_CSELECT_IN or _OUT.
  using Ready = std::function<void(std::size_t, int, int)>;

  Sockets(event_base* loop, Ready ready);
  ~Sockets();

  int open(const curl_sockaddr& address, std::shared_ptr<Pin> pin);
  int close(int fd);
  void watch(std::size_t owner, int fd, int what);

  // libcurl 7.88 closes a socket that never became a connection without calling close().
  void forget_if_closed(int fd);

  [[nodiscard]] std::size_t count() const { return count_; }

 private:
  struct Socket;

  Socket& at(int fd);
  void forget(int fd);

  event_base* loop_;
  Ready ready_;
  std::vector<std::unique_ptr<Socket>> by_descriptor_;
  std::size_t count_ = 0;
};

}  // namespace webhooks::sender
