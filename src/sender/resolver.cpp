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
constexpr int kQueryTimeoutMs = 950;

// Some name servers and firewalls never answer for one address family. So once one family has addresses, the
// other gets only this much longer. Many servers cannot use IPv6 at all, which makes it worth waiting until a
// lost query for IPv4 has been repeated.
constexpr Micros kWaitForIpv6 = 250 * kMillisecond;
constexpr Micros kWaitForIpv4 = kQueryTimeoutMs * kMillisecond + kWaitForIpv6;
constexpr Micros kPartialAge = 10 * kSecond;  // then the family that failed is asked for again

// A thousand queries at once would overflow a socket buffer, and the lost ones would time out.
constexpr std::size_t kBurst = 32;
constexpr Micros kBurstHold = 50 * kMillisecond;

Resolution failed(Detail detail, const char* reason) {
  return {{}, 0, detail, reason, "Check the host name and webhooks.dns_servers, or pass resolve => false."};
}

Resolution own_fault(Failure failure, const char* hint) {
  return {
      {}, 0, failure, "the host name could not be looked up, because of a fault on the sending side", hint};
}

Resolution timed_out() {
  return failed(Detail::kDnsTimeout, "the DNS lookup timed out: no answer within 3 s");
}

// c-ares reports a socket that it could not open as a server that refused.
bool out_of_descriptors() {
  const int probe = socket(AF_INET, SOCK_DGRAM, 0);
  if (probe < 0) return errno == EMFILE || errno == ENFILE;
  close(probe);
  return false;
}

Resolution from_error(int status) {
  if (out_of_descriptors()) return own_fault(Failure::kLocal, "The sender has no file descriptor left.");
  switch (status) {
    case ARES_ENOTFOUND:
      return failed(Detail::kNoSuchHost, "the host name does not resolve: DNS does not know it");
    case ARES_ENODATA:
      return failed(Detail::kNoAddress, "the host name does not resolve: DNS has no address for it");
    case ARES_ETIMEOUT:
      return timed_out();
    default:
      return failed(Detail::kDnsFailure,
                    "the host name does not resolve: the DNS server failed or is unreachable");
  }
}

Resolution given_back() {
  return own_fault(Failure::kUnsent, "The system's DNS settings are changing. Try again.");
}

using Records = Owned<ares_addrinfo, ares_freeaddrinfo>;

// Returns the time for which the records may be kept.
Micros collect(const ares_addrinfo& records, std::vector<Address>& addresses) {
  Micros age = kMaxAge;
  for (const auto* alias = records.cnames; alias != nullptr; alias = alias->next) {
    age = std::min(age, alias->ttl * kSecond);
  }
  for (const auto* node = records.nodes; node != nullptr; node = node->ai_next) {
    age = std::min(age, node->ai_ttl * kSecond);
    addresses.push_back(Address::of(*node->ai_addr));
  }
  return age;
}

Resolution from_addresses(std::vector<Address> addresses, Micros age) {
  std::ranges::sort(addresses, {}, [](const Address& a) { return std::pair(!a.is_ipv4(), a); });
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
  Resolution resolution;
  if (addresses.size() > kMaxAnswers)
    resolution = failed(Detail::kTooManyAddresses, "the host name has more than 64 DNS answers");
  resolution.addresses = std::move(addresses);
  resolution.expires = monotonic_now() + age;
  return resolution;
}

void ask(ares_channel channel, const std::string& host, int family, ares_addrinfo_callback callback,
         void* data) {
  ares_addrinfo_hints hints{};
  hints.ai_flags = ARES_AI_NOSORT;  // sorting would connect a socket to each address, unchecked
  hints.ai_family = family;
  hints.ai_socktype = SOCK_STREAM;
  ares_getaddrinfo(channel, host.c_str(), nullptr, &hints, callback, data);
}

}  // namespace

// One name's two queries. It lives until c-ares has ended both, which may be long after finish().
struct Resolver::Lookup {
  static constexpr int kWaiting = -1;

  Lookup(Resolver& owner, std::string name, Done callback)
      : resolver(owner),
        host(std::move(name)),
        done(std::move(callback)),
        timer(owner.loop_, [this] { finish(); }) {}

  void take(int family, int status, const ares_addrinfo* records) {
    const std::size_t known = addresses.size();
    if (status == ARES_SUCCESS) age = std::min(age, collect(*records, addresses));
    if (status == ARES_SUCCESS && addresses.size() == known) status = ARES_ENODATA;
    (family == AF_INET ? ipv4_status : ipv6_status) = status;
    if (ipv4_status != kWaiting && ipv6_status != kWaiting) return finish();
    if (addresses.empty()) return;
    timer.fire_in(std::min(family == AF_INET ? kWaitForIpv6 : kWaitForIpv4, deadline - monotonic_now()));
  }

  [[nodiscard]] Resolution outcome() const {
    if (resolver.outdated_()) return given_back();
    if (addresses.empty()) {
      const int status = ipv4_status == ARES_ENODATA ? ipv6_status : ipv4_status;
      return status == kWaiting ? timed_out() : from_error(status);
    }
    const auto answered = [](int status) { return status == ARES_SUCCESS || status == ARES_ENODATA; };
    const bool whole = answered(ipv4_status) && answered(ipv6_status);
    return from_addresses(addresses, whole ? age : std::min(age, kPartialAge));
  }

  void finish() {
    resolver.pacer_.leave(ticket);
    if (done) std::exchange(done, nullptr)(outcome());
  }

  Resolver& resolver;
  std::string host;
  Done done;
  Watcher timer;
  Micros deadline = 0;
  Pacer::Ticket ticket = 0;
  int ipv4_status = kWaiting;
  int ipv6_status = kWaiting;
  std::vector<Address> addresses;
  Micros age = kMaxAge;
};

struct Resolver::Query {
  static void ended(void* self, int status, int /*timeouts*/, ares_addrinfo* found) {
    const std::unique_ptr<Query> query(static_cast<Query*>(self));
    const Records records(found);
    --query->lookup->resolver.asked_;
    if (status != ARES_EDESTRUCTION) query->lookup->take(query->family, status, records.get());
  }

  std::shared_ptr<Lookup> lookup;
  int family;
};

struct Resolver::SocketWatchers {
  SocketWatchers(Resolver& resolver, int fd)
      : read(resolver.loop_, fd, EV_READ, [&resolver, fd] { resolver.process(fd, ARES_SOCKET_BAD); }),
        write(resolver.loop_, fd, EV_WRITE, [&resolver, fd] { resolver.process(ARES_SOCKET_BAD, fd); }) {}

  Watcher read;
  Watcher write;
};

Resolver::Resolver(event_base* loop, std::string servers, std::function<bool()> outdated)
    : loop_(loop),
      servers_(std::move(servers)),
      outdated_(std::move(outdated)),
      pacer_(kBurst, kBurstHold),
      timer_(loop, [this] { process(ARES_SOCKET_BAD, ARES_SOCKET_BAD); }) {}

Resolver::~Resolver() = default;

void Resolver::resolve(const std::string& host, Done done) {
  if (auto fixed = fixed_addresses(host); !fixed.empty()) return done({std::move(fixed), kNever});
  // With one channel for both, a name that the hosts file lists for IPv4 would get IPv6 addresses from DNS.
  if (!hosts_file_) hosts_file_ = open_channel("f");
  if (!dns_) dns_ = open_channel("b");
  const auto listed = hosts_file_ ? read_hosts_file(host) : std::nullopt;
  // This is asked after the files were read, so that a replacement at any moment is noticed.
  if (outdated_()) return done(given_back());
  if (!hosts_file_ || !dns_) {
    return done(own_fault(Failure::kLocal, "Check that webhooks.dns_servers lists address:port pairs."));
  }
  if (listed) return done(*listed);
  queue_.push_back(std::make_shared<Lookup>(*this, host, std::move(done)));
  timer_.fire_in(0);
}

// c-ares answers from a file before its call returns.
std::optional<Resolution> Resolver::read_hosts_file(const std::string& host) {
  std::vector<Address> addresses;
  const auto take = [](void* out, int status, int /*timeouts*/, ares_addrinfo* found) {
    const Records records(found);
    if (status == ARES_SUCCESS) collect(*records, *static_cast<std::vector<Address>*>(out));
  };
  ask(hosts_file_.get(), host, AF_UNSPEC, take, &addresses);
  if (addresses.empty()) return std::nullopt;
  return from_addresses(std::move(addresses), kHostsFileAge);
}

// The source is "f" for the hosts file, or "b" for DNS.
Resolver::Channel Resolver::open_channel(std::string source) {
  ares_options options{};
  // A tenant's name must never be completed with the server's own search domains.
  int mask = ARES_OPT_FLAGS | ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
             ARES_OPT_SOCK_STATE_CB;
  options.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES;
  options.lookups = source.data();
  options.timeout = kQueryTimeoutMs;
  options.tries = 2;
#ifdef ARES_OPT_QUERY_CACHE
  mask |= ARES_OPT_QUERY_CACHE;  // its lifetime of 0 turns the cache off
  options.tries = 4;             // these releases shorten the timeout for a server that has been quick
#endif
  options.sock_state_cb_data = this;
  options.sock_state_cb = [](void* self, ares_socket_t fd, int read, int write) {
    static_cast<Resolver*>(self)->watch(fd, read != 0, write != 0);
  };
  ares_channel opened = nullptr;
  if (ares_init_options(&opened, &options, mask) != ARES_SUCCESS) return nullptr;
  Channel channel(opened);
  if (!servers_.empty() && ares_set_servers_ports_csv(opened, servers_.c_str()) != ARES_SUCCESS)
    return nullptr;
  return channel;
}

void Resolver::process(int readable, int writable) {
  ares_process_fd(dns_.get(), readable, writable);
  ask_queued();

  Micros delay = queue_.empty() ? kNever : pacer_.wait();
  if (timeval next{}; ares_timeout(dns_.get(), nullptr, &next) != nullptr) {
    delay = std::min(delay, std::max(kMillisecond, next.tv_sec * kSecond + next.tv_usec));
  }
  if (delay != kNever) timer_.fire_in(delay);
}

void Resolver::ask_queued() {
  while (!queue_.empty() && pacer_.wait() == 0) {
    const std::shared_ptr<Lookup> lookup = std::move(queue_.front());
    queue_.pop_front();
    lookup->ticket = pacer_.enter();
    lookup->deadline = monotonic_now() + kDeadline;
    lookup->timer.fire_in(kDeadline);
    // Asked for both families at once, c-ares would tell nothing until both had ended.
    for (const int family : {AF_INET, AF_INET6}) {
      ++asked_;
      ask(dns_.get(), lookup->host, family, Query::ended, new Query{lookup, family});
    }
  }
}

void Resolver::watch(int fd, bool read, bool write) {
  auto& watch = watches_[fd];  // never erased, because its own callback may be running
  if (!watch) watch = std::make_unique<SocketWatchers>(*this, fd);
  watch->read.watch(read);
  watch->write.watch(write);
}

}  // namespace webhooks::sender
