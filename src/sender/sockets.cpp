#include "sender/sockets.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

namespace webhooks::sender {
namespace {

void cork(int fd, int on) { setsockopt(fd, IPPROTO_TCP, TCP_CORK, &on, sizeof on); }

}  // namespace

// libcurl drops its interest in a connection after each request. Leaving the read watch on saves two
// system calls a request, and tells us when the receiver has closed an idle connection.
struct Sockets::Socket {
  Socket(Sockets& sockets, int fd)
      : read(sockets.loop_, fd, EV_READ,
             [this, &sockets, fd] {
               if ((wanted & CURL_POLL_IN) != 0) return sockets.ready_(owner, fd, CURL_CSELECT_IN);
               read.watch(false);
               if (wanted == CURL_POLL_NONE) set_usable(false);
             }),
        write(sockets.loop_, fd, EV_WRITE, [this, &sockets, fd] {
          // A large body leaves as 16 KB records. Corked, they share their trips through the network stack.
          cork(fd, 1);
          sockets.ready_(owner, fd, CURL_CSELECT_OUT);
          if (pin) cork(fd, 0);
        }) {}

  void set_usable(bool now) {
    if (pin && now != usable) pin->connections += now ? 1 : -1;
    usable = now;
  }

  Event read;
  Event write;
  std::shared_ptr<Pin> pin;  // null for a descriptor of libcurl's own
  std::size_t owner = 0;
  int wanted = CURL_POLL_NONE;
  bool usable = false;
};

Sockets::Sockets(event_base* loop, Ready ready) : loop_(loop), ready_(std::move(ready)) {}
Sockets::~Sockets() = default;

Sockets::Socket& Sockets::at(int fd) {
  const auto index = static_cast<std::size_t>(fd);
  if (index >= by_descriptor_.size()) by_descriptor_.resize(index + 1);
  if (!by_descriptor_[index]) by_descriptor_[index] = std::make_unique<Socket>(*this, fd);
  return *by_descriptor_[index];
}

int Sockets::open(const curl_sockaddr& address, std::shared_ptr<Pin> pin) {
  const int fd = ::socket(address.family, address.socktype, address.protocol);
  if (fd < 0) return CURL_SOCKET_BAD;
  Socket& socket = at(fd);
  // If libcurl closed this number's last socket unseen, it may go on as if that were still watched.
  const int wanted = socket.wanted;
  forget(fd);
  socket.pin = std::move(pin);
  socket.set_usable(true);
  watch(socket.owner, fd, wanted);
  ++count_;
  return fd;
}

int Sockets::close(int fd) {
  forget(fd);
  return ::close(fd);
}

void Sockets::forget_if_closed(int fd) {
  if (fcntl(fd, F_GETFD) < 0) forget(fd);
}

void Sockets::forget(int fd) {
  Socket& socket = at(fd);
  if (socket.pin) --count_;
  socket.set_usable(false);
  socket.pin.reset();
  watch(socket.owner, fd, CURL_POLL_REMOVE);
}

void Sockets::watch(std::size_t owner, int fd, int what) {
  Socket& socket = at(fd);
  socket.owner = owner;
  socket.wanted = what == CURL_POLL_REMOVE ? CURL_POLL_NONE : what;
  const bool reading = (socket.wanted & CURL_POLL_IN) != 0;
  if (reading || !socket.pin) socket.read.watch(reading);
  socket.write.watch((socket.wanted & CURL_POLL_OUT) != 0);
  if (reading) socket.set_usable(true);
}

}  // namespace webhooks::sender
