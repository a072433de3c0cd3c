#include "sender/router.h"

#include <algorithm>
#include <utility>

#include "core/refusal.h"
#include "sender/destination.h"

namespace webhooks::sender {
namespace {

constexpr std::size_t kUsualRoutes = 4096;

// "https://host:port/", out of a URL in normal form.
std::string_view root_of(std::string_view url) {
  return url.substr(0, url.find('/', std::string_view("https://").size()) + 1);
}

Verdict refused(Verdict verdict, const Refusal& refusal) {
  verdict.allowed = false;
  verdict.reason = refusal.what();
  verdict.hint = refusal.hint();
  return verdict;
}

}  // namespace

// A policy, with the parts that only sending needs parsed on first use.
struct Router::Egress {
  // False when the proxy setting or a PEM text is unusable.
  bool prepare(bool secure) {
    try {
      if (!proxy && !policy.proxy.empty()) proxy = parse_proxy(policy.proxy);
    } catch (const Refusal&) {
      return false;
    }
    if (!secure || tls) return true;
    if (auto loaded = TlsSettings::load(policy)) tls = std::make_shared<TlsSettings>(std::move(*loaded));
    return tls != nullptr;
  }

  Policy policy;
  std::optional<Proxy> proxy;
  std::shared_ptr<const TlsSettings> tls;
};

// One origin under one policy and allowlist. Its pin is the DNS cache: it holds until the answers expire.
struct Router::Route {
  Route(std::shared_ptr<Egress> under, Destination to)
      : egress(std::move(under)), destination(std::move(to)) {}

  void repin(const std::vector<Address>& targets, const std::vector<Address>& peers, Micros until) {
    expires = until;
    if (pin && pin->stands_for(targets, peers)) return;
    pin = std::make_shared<Pin>(destination.url(), egress->tls, targets, egress->proxy, peers);
  }

  std::shared_ptr<Egress> egress;
  Destination destination;
  std::shared_ptr<Pin> pin;
  Micros expires = 0;
  std::vector<std::pair<Transfer*, std::uint64_t>> waiting;  // for DNS, each with its generation
};

Router::Router(event_base* loop, Transport& transport)
    : loop_(loop), transport_(transport), max_routes_(kUsualRoutes) {
  resolvers_.push_back(std::make_unique<Resolver>(loop, ""));
}

void Router::configure(const Configure& settings) {
  if (settings.dns_servers != resolvers_.back()->servers()) {
    resolvers_.push_back(std::make_unique<Resolver>(loop_, settings.dns_servers));
    routes_.clear();
  }
  // An unchanged policy keeps its routes, and so its connections.
  const auto previous = std::exchange(egresses_, {});
  for (const Policy& policy : settings.policies) {
    const auto known = previous.find(policy.name);
    const bool same = known != previous.end() && known->second->policy == policy;
    egresses_[policy.name] = same ? known->second : std::make_shared<Egress>(Egress{policy, {}, {}});
  }
  std::erase_if(routes_, [&](const auto& entry) {
    const auto current = egresses_.find(entry.second->egress->policy.name);
    return current == egresses_.end() || current->second != entry.second->egress;
  });
}

const std::shared_ptr<Router::Egress>& Router::egress_named(std::string_view profile) const {
  const auto found = egresses_.find(profile);
  if (found == egresses_.end()) {
    throw Refusal("the egress profile does not exist", "See webhooks.egress_profiles.");
  }
  return found->second;
}

void Router::check(const Check& check, const std::function<void(const Verdict&)>& reply) {
  Verdict verdict;
  try {
    const Url url = parse_url(check.url);
    verdict = {true, url.normal, url.origin, "", ""};
    const Destination destination(url, egress_named(check.profile)->policy, check.allowed_networks);
    if (!check.resolve) return reply(verdict);
    resolvers_.back()->resolve(url.host, [destination, verdict, reply](const Answer& answer) {
      try {
        std::ignore = destination.approve(answer.addresses);
        if (answer.failure == Failure::kNone) return reply(verdict);
        reply({false, verdict.url, verdict.origin, answer.reason,
               "Check the host name and webhooks.dns_servers, or pass resolve => false.",
               answer.addresses.empty()});
      } catch (const Refusal& refusal) {
        reply(refused(verdict, refusal));
      }
    });
  } catch (const Refusal& refusal) {
    reply(refused(verdict, refusal));
  }
}

void Router::route(const Request& request, Transfer& transfer) {
  try {
    const std::shared_ptr<Route>& route = route_of(request);
    if (monotonic_now() < route->expires) return transport_.send(transfer, route->pin);
    transfer.await_dns();
    route->waiting.emplace_back(&transfer, transfer.generation());
    if (route->waiting.size() == 1) refresh(route);
  } catch (const Refusal&) {
    transport_.fail(transfer, Failure::kRefused);
  }
}

const std::shared_ptr<Router::Route>& Router::route_of(const Request& request) {
  const std::string_view root = root_of(request.url);
  key_.assign(root).append(1, '\0').append(request.profile).append(1, '\0').append(request.allowed_networks);
  if (const auto found = routes_.find(key_); found != routes_.end()) return found->second;

  Url url = parse_url(root);
  // libcurl will parse the request's own text, so that must be the text that was judged.
  if (url.normal != root) throw Refusal("the URL is not in normal form", "");
  const auto& egress = egress_named(request.profile);
  auto route =
      std::make_shared<Route>(egress, Destination(std::move(url), egress->policy, request.allowed_networks));
  if (routes_.size() >= max_routes_) {
    forget_routes(kNever);
    max_routes_ = std::max(kUsualRoutes, 2 * routes_.size());
  }
  return routes_.emplace(key_, std::move(route)).first->second;
}

void Router::refresh(const std::shared_ptr<Route>& route) {
  const Url& url = route->destination.url();
  if (!route->egress->prepare(url.secure)) return settle(*route, Failure::kLocal);
  resolvers_.back()->resolve(url.host, [this, route](const Answer& answer) { take_answer(route, answer); });
}

void Router::take_answer(const std::shared_ptr<Route>& route, const Answer& answer) {
  std::vector<Address> targets;
  try {
    targets = route->destination.approve(answer.addresses);
  } catch (const Refusal&) {
    return settle(*route, Failure::kRefused);
  }
  if (answer.failure != Failure::kNone) return settle(*route, answer.failure);
  if (!route->egress->proxy) {
    route->repin(targets, targets, answer.expires);
    return settle(*route, Failure::kNone);
  }
  // The administrator chose the proxy, so its own address is not judged.
  resolvers_.back()->resolve(
      route->egress->proxy->host, [this, route, targets, expires = answer.expires](const Answer& proxy) {
        if (proxy.failure != Failure::kNone) {
          return settle(*route, proxy.failure == Failure::kLocal ? Failure::kLocal : Failure::kProxy);
        }
        route->repin(targets, proxy.addresses, std::min(expires, proxy.expires));
        settle(*route, Failure::kNone);
      });
}

void Router::settle(Route& route, Failure failure) {
  for (const auto& [transfer, generation] : std::exchange(route.waiting, {})) {
    if (transfer->generation() != generation) continue;  // it ran out of time
    if (failure == Failure::kNone) {
      transport_.send(*transfer, route.pin);
    } else {
      transport_.fail(*transfer, failure);
    }
  }
}

// A route that has a lookup, a request or a connection stays; there is a limit on each of those.
void Router::forget_routes(Micros expired_before) {
  std::erase_if(routes_, [&](const auto& entry) {
    const Route& route = *entry.second;
    return route.expires <= expired_before && route.waiting.empty() && route.pin.use_count() <= 1;
  });
}

void Router::sweep() {
  forget_routes(monotonic_now());
  const Resolver* current = resolvers_.back().get();
  std::erase_if(resolvers_,
                [&](const auto& resolver) { return resolver.get() != current && resolver->idle(); });
}

bool Router::idle() const {
  return std::ranges::all_of(resolvers_, [](const auto& resolver) { return resolver->idle(); });
}

}  // namespace webhooks::sender
