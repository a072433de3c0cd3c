// Current c-ares deprecates calls that 1.18 has no replacement for.
#define CARES_NO_DEPRECATED

#include "sender/resolver.h"

#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "sender/url.h"

namespace webhooks::sender {
namespace {

constexpr Micros kDeadline = 3 * kSecond;
constexpr Micros kMaxAge = 60 * kSecond;
constexpr Micros kHostsFileAge = kSecond;
constexpr std::size_t kMaxAnswers = 64;

// A thousand queries at once would overflow a socket buffer, and the lost ones would time out.
constexpr std::size_t kBurst = 32;
constexpr Micros kBurstHold = 50 * kMillisecond;

Answer failed(Failure failure, const char* reason) { return {{}, 0, failure, reason}; }
Answer timed_out() { return failed(Failure::kDns, "the DNS lookup timed out: no answer within 3 s"); }
Answer no_address() {
  return failed(Failure::kDns, "the host name does not resolve: DNS has no address for it");
}

// c-ares reports a socket that it could not open as a server that refused.
bool out_of_descriptors() {
  const int probe = socket(AF_INET, SOCK_DGRAM, 0);
  if (probe < 0) return errno == EMFILE || errno == ENFILE;
  close(probe);
  return false;
}

Answer from_error(int status) {
  if (out_of_descriptors()) return failed(Failure::kLocal, "the sender has no descriptor left for DNS");
  switch (status) {
    case ARES_ENOTFOUND:
      return failed(Failure::kDns, "the host name does not resolve: DNS does not know it");
    case ARES_ENODATA:
      return no_address();
    case ARES_ETIMEOUT:
      return timed_out();
    default:
      return failed(Failure::kDns, "the host name does not resolve: the DNS server failed or is unreachable");
  }
}

Answer from_records(const ares_addrinfo& info, bool from_hosts_file) {
  Answer answer;
  Micros age = kMaxAge;
  for (const auto* alias = info.cnames; alias != nullptr; alias = alias->next) {
    age = std::min(age, alias->ttl * kSecond);
  }
  for (const auto* node = info.nodes; node != nullptr; node = node->ai_next) {
    age = std::min(age, node->ai_ttl * kSecond);
    answer.addresses.push_back(Address::of(*node->ai_addr));
  }
  if (answer.addresses.empty()) return no_address();
  std::ranges::sort(answer.addresses, {}, [](const Address& a) { return std::pair(!a.is_ipv4(), a); });
  answer.addresses.erase(std::unique(answer.addresses.begin(), answer.addresses.end()),
                         answer.addresses.end());
  answer.expires = monotonic_now() + (from_hosts_file ? kHostsFileAge : age);
  if (answer.addresses.size() > kMaxAnswers) {
    answer.failure = Failure::kDns;
    answer.reason = "the host name has more than 64 DNS answers";
  }
  return answer;
}

}  // namespace

// It lives until c-ares lets go of it, which may be after our deadline has answered for it.
struct Resolver::Lookup {
  Lookup(Resolver& owner, std::string name, Done callback)
      : resolver(owner),
        host(std::move(name)),
        done(std::move(callback)),
        deadline(owner.loop_, [this] { finish(timed_out()); }) {}

  void finish(const Answer& answer) {
    if (done) std::exchange(done, nullptr)(answer);
  }

  static void answered(void* self, int status, int /*timeouts*/, ares_addrinfo* records) {
    const std::unique_ptr<Lookup> lookup(static_cast<Lookup*>(self));
    const Owned<ares_addrinfo, ares_freeaddrinfo> info(records);
    Resolver& resolver = lookup->resolver;
    --resolver.asked_;
    resolver.pacer_.leave(lookup->ticket);
    if (status == ARES_EDESTRUCTION) return;
    // Only the hosts file answers before ares_getaddrinfo has returned.
    lookup->finish(status == ARES_SUCCESS ? from_records(*info, resolver.asking_) : from_error(status));
  }

  Resolver& resolver;
  std::string host;
  Done done;
  Event deadline;
  Pacer::Ticket ticket = 0;
};

struct Resolver::Watch {
  Watch(Resolver& resolver, int fd)
      : read(resolver.loop_, fd, EV_READ, [&resolver, fd] { resolver.process(fd, ARES_SOCKET_BAD); }),
        write(resolver.loop_, fd, EV_WRITE, [&resolver, fd] { resolver.process(ARES_SOCKET_BAD, fd); }) {}

  Event read;
  Event write;
};

Resolver::Resolver(event_base* loop, std::string servers)
    : loop_(loop),
      servers_(std::move(servers)),
      pacer_(kBurst, kBurstHold),
      timer_(loop, [this] { process(ARES_SOCKET_BAD, ARES_SOCKET_BAD); }) {}

Resolver::~Resolver() {
  if (channel_ != nullptr) ares_destroy(channel_);
}

void Resolver::resolve(const std::string& host, Done done) {
  if (auto fixed = fixed_addresses(host); !fixed.empty()) return done({std::move(fixed), kNever});
  if (channel_ == nullptr && !open_channel()) {
    return done(
        failed(Failure::kLocal, "DNS is unusable: webhooks.dns_servers must list address:port pairs"));
  }
  queue_.push_back(std::make_unique<Lookup>(*this, host, std::move(done)));
  timer_.fire_in(0);
}

bool Resolver::open_channel() {
  char lookups[] = "fb";  // the hosts file, then DNS
  ares_options options{};
  // A tenant's name must never be completed with the server's own search domains.
  int mask = ARES_OPT_FLAGS | ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
             ARES_OPT_SOCK_STATE_CB;
  options.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES;
  options.lookups = lookups;
  // Two tries end just inside the deadline, so one family's answer counts when the other's never comes.
  options.timeout = 950;
  options.tries = 2;
#ifdef ARES_OPT_QUERY_CACHE
  mask |= ARES_OPT_QUERY_CACHE;  // with a lifetime of 0
  options.tries = 4;             // these releases shorten the timeout for a server that has been quick
#endif
  options.sock_state_cb_data = this;
  options.sock_state_cb = [](void* self, ares_socket_t fd, int read, int write) {
    static_cast<Resolver*>(self)->watch(fd, read != 0, write != 0);
  };
  if (ares_init_options(&channel_, &options, mask) != ARES_SUCCESS) return false;

  if (servers_.empty() || ares_set_servers_ports_csv(channel_, servers_.c_str()) == ARES_SUCCESS) return true;
  ares_destroy(std::exchange(channel_, nullptr));
  return false;
}

void Resolver::process(int readable, int writable) {
  ares_process_fd(channel_, readable, writable);
  ask_queued();

  Micros delay = queue_.empty() ? kNever : pacer_.wait();
  if (timeval next{}; ares_timeout(channel_, nullptr, &next) != nullptr) {
    delay = std::min(delay, std::max(kMillisecond, next.tv_sec * kSecond + next.tv_usec));
  }
  if (delay != kNever) timer_.fire_in(delay);
}

void Resolver::ask_queued() {
  ares_addrinfo_hints hints{};
  hints.ai_flags = ARES_AI_NOSORT;  // sorting would connect a socket to each address, unchecked
  hints.ai_family = AF_UNSPEC;
  hints.ai_socktype = SOCK_STREAM;
  while (!queue_.empty() && pacer_.wait() == 0) {
    Lookup* lookup = queue_.front().release();
    queue_.pop_front();
    lookup->ticket = pacer_.enter();
    lookup->deadline.fire_in(kDeadline);
    ++asked_;
    asking_ = true;
    ares_getaddrinfo(channel_, std::string(lookup->host).c_str(), nullptr, &hints, Lookup::answered, lookup);
    asking_ = false;
  }
}

void Resolver::watch(int fd, bool read, bool write) {
  auto& watch = watches_[fd];  // kept when the socket closes: its callback may be the one running
  if (!watch) watch = std::make_unique<Watch>(*this, fd);
  watch->read.watch(read);
  watch->write.watch(write);
}

}  // namespace webhooks::sender
