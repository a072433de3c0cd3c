#pragma once

#include <curl/curl.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "sender/loop.h"
#include "sender/pin.h"

namespace webhooks::sender {

// A receiver may close an idle connection at the very moment when we reuse it, perhaps with a parting 400 or
// 408. That looks like its reaction to our request, but TCP can tell the two apart: a reaction acknowledges
// at least some of the request.
class Reuse {
 public:
  // Call just before the request is written.
  explicit Reuse(int fd);

  // Whether the receiver had closed the connection, or written to it, even before that.
  [[nodiscard]] bool stale() const { return stale_; }

  // Whether the receiver has closed it, or written to it, without having got any of the request.
  [[nodiscard]] bool missed_request() const;

  // Keeps the answer of missed_request() for when the descriptor is gone.
  void before_close();

 private:
  struct Counters {
    std::uint64_t acknowledged = 0;
    std::uint64_t received = 0;
  };
  [[nodiscard]] Counters read_counters() const;

  int fd_;
  Counters before_;
  std::optional<Counters> at_close_;
  bool stale_;
};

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

  // libcurl does not say which descriptor a request is about to use, only the addresses of its two ends. So a
  // new connection is noted under those, and found by them when it is reused. Null for an unknown one.
  void note_connected(int fd, const Pin& pin, const Pin::Ends& ends);
  std::shared_ptr<Reuse> begin_reuse(const Pin& pin, const Pin::Ends& ends);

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
