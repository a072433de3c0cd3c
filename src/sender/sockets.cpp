#include "sender/sockets.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace webhooks::sender {
namespace {

void cork(int fd, int on) { setsockopt(fd, IPPROTO_TCP, TCP_CORK, &on, sizeof on); }

bool is_quiet(int fd) {
  char byte = 0;
  return recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

int local_port(int fd) {
  sockaddr_in6 address{};  // the port is at the same place in both families
  socklen_t size = sizeof address;
  return getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) == 0 ? ntohs(address.sin6_port) : -1;
}

}  // namespace

Reuse::Reuse(int fd) : fd_(fd), before_(read_counters()), stale_(!is_quiet(fd)) {}

Reuse::Counters Reuse::read_counters() const {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(fd_, IPPROTO_TCP, TCP_INFO, &info, &size);
  return {info.tcpi_bytes_acked, info.tcpi_bytes_received};
}

// The request was missed if the receiver acknowledged none of it but sent something, where an orderly close
// counts as one byte. A reset does not count: it carries no acknowledgement even when the receiver has read
// the request.
bool Reuse::missed_request() const {
  const Counters now = at_close_ ? *at_close_ : read_counters();
  return now.acknowledged == before_.acknowledged && now.received > before_.received;
}

void Reuse::before_close() { at_close_ = read_counters(); }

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

  Watcher read;
  Watcher write;
  std::shared_ptr<Pin> pin;  // null for a descriptor of libcurl's own
  std::optional<Pin::Ends> ends;
  std::weak_ptr<Reuse> reuse;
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
  // libcurl may have closed an earlier socket with this number without telling us. It then believes that the
  // number is still watched and does not ask again, so the old watch is carried over.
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

void Sockets::note_connected(int fd, const Pin& pin, const Pin::Ends& ends) {
  Socket& socket = at(fd);
  if (socket.pin.get() != &pin || socket.ends || local_port(fd) != ends.second) return;
  socket.ends = ends;
  socket.pin->descriptors[ends] = fd;
}

std::shared_ptr<Reuse> Sockets::begin_reuse(const Pin& pin, const Pin::Ends& ends) {
  const auto found = pin.descriptors.find(ends);
  if (found == pin.descriptors.end()) return nullptr;
  auto reuse = std::make_shared<Reuse>(found->second);
  at(found->second).reuse = reuse;
  return reuse;
}

void Sockets::forget_if_closed(int fd) {
  if (fcntl(fd, F_GETFD) < 0) forget(fd);
}

void Sockets::forget(int fd) {
  Socket& socket = at(fd);
  if (socket.pin) --count_;
  if (const auto reuse = std::exchange(socket.reuse, {}).lock()) reuse->before_close();
  if (const auto ends = std::exchange(socket.ends, {})) socket.pin->descriptors.erase(*ends);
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
