#include "sender/router.h"

#include <algorithm>
#include <utility>

#include "core/refusal.h"
#include "sender/destination.h"

namespace webhooks::sender {
namespace {

constexpr std::size_t kUsualOrigins = 4096;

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

  std::uint64_t id;  // a changed policy gets a new one
  EgressPolicy policy;
  std::optional<Proxy> proxy;
  std::shared_ptr<const TlsSettings> tls;
};

// One origin under one policy and allowlist. Its pin is the DNS cache: it holds until the answers expire.
struct Router::Origin {
  Origin(std::shared_ptr<Egress> under, Destination to, SessionPlace place)
      : egress(std::move(under)), destination(std::move(to)), session(std::move(place)) {}

  void repin(const std::vector<Address>& targets, const std::vector<Address>& peers, Micros until) {
    expires = until;
    if (pin && pin->stands_for(targets, peers)) return;
    pin = std::make_shared<Pin>(destination.url(), egress->tls, session, targets, egress->proxy, peers);
  }

  std::shared_ptr<Egress> egress;
  Destination destination;
  SessionPlace session;
  std::shared_ptr<Pin> pin;
  Micros expires = 0;
  std::vector<std::pair<Transfer*, std::uint64_t>> waiting;  // for DNS, each with its generation
};

Router::Router(event_base* loop, Transport& transport, std::function<bool()> outdated)
    : loop_(loop), transport_(transport), outdated_(std::move(outdated)), max_origins_(kUsualOrigins) {
  resolvers_.push_back(std::make_unique<Resolver>(loop, "", outdated_));
}

void Router::configure(const Configure& settings) {
  sessions_->end_all(monotonic_now());
  if (settings.dns_servers != resolvers_.back()->servers()) {
    resolvers_.push_back(std::make_unique<Resolver>(loop_, settings.dns_servers, outdated_));
    origins_.clear();
  }
  // An unchanged policy keeps its origins, and so its connections.
  const auto previous = std::exchange(egresses_, {});
  for (const EgressPolicy& policy : settings.policies) {
    const auto known = previous.find(policy.name);
    const bool same = known != previous.end() && known->second->policy == policy;
    egresses_[policy.name] =
        same ? known->second : std::make_shared<Egress>(Egress{++last_egress_id_, policy, {}, {}});
  }
  std::erase_if(origins_, [&](const auto& entry) {
    const auto current = egresses_.find(entry.second->egress->policy.name);
    return current == egresses_.end() || current->second != entry.second->egress;
  });
}

const std::shared_ptr<Router::Egress>& Router::egress_named(std::string_view profile) const {
  const auto found = egresses_.find(profile);
  if (found == egresses_.end()) {
    throw PolicyRefusal(Detail::kProfileUnavailable, "the destination has no network settings",
                        "Its egress profile is not in webhooks.egress_profiles.");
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
    resolvers_.back()->resolve(url.host, [destination, verdict, reply](const Resolution& resolution) {
      try {
        std::ignore = destination.approve(resolution.addresses);
        if (!resolution.cause.failed()) return reply(verdict);
        reply({false, verdict.url, verdict.origin, resolution.reason, resolution.hint,
               resolution.addresses.empty()});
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
    const std::shared_ptr<Origin>& origin = origin_of(request);
    if (monotonic_now() < origin->expires) return transport_.send(transfer, origin->pin);
    transfer.await_dns();
    origin->waiting.emplace_back(&transfer, transfer.generation());
    if (origin->waiting.size() == 1) refresh(origin);
  } catch (const PolicyRefusal& refusal) {
    transport_.fail(transfer, refusal.detail);
  } catch (const Refusal&) {
    transport_.fail(transfer, Detail::kInvalidUrl);
  }
}

const std::shared_ptr<Router::Origin>& Router::origin_of(const Request& request) {
  const std::string_view root = root_of(request.url);
  key_.assign(root).append(1, '\0').append(request.profile).append(1, '\0').append(request.allowed_networks);
  if (const auto found = origins_.find(key_); found != origins_.end()) return found->second;

  Url url = parse_url(root);
  // libcurl will parse the request's own text, so that must be the text that was judged.
  if (url.normal != root) throw Refusal("the URL is not in normal form", "");
  const auto& egress = egress_named(request.profile);
  // A profile's name is not enough for a session's key, since requests that began under its old settings may
  // still connect.
  auto origin =
      std::make_shared<Origin>(egress, Destination(std::move(url), egress->policy, request.allowed_networks),
                               SessionPlace{sessions_, std::to_string(egress->id) + ' ' + key_});
  if (origins_.size() >= max_origins_) {
    forget_origins(kNever);
    max_origins_ = std::max(kUsualOrigins, 2 * origins_.size());
  }
  return origins_.emplace(key_, std::move(origin)).first->second;
}

void Router::refresh(const std::shared_ptr<Origin>& origin) {
  const Url& url = origin->destination.url();
  if (!origin->egress->prepare(url.secure)) {
    return settle(*origin, outdated_() ? Failure::kUnsent : Failure::kLocal);
  }
  resolvers_.back()->resolve(
      url.host, [this, origin](const Resolution& resolution) { take_resolution(origin, resolution); });
}

void Router::take_resolution(const std::shared_ptr<Origin>& origin, const Resolution& resolution) {
  std::vector<Address> targets;
  try {
    targets = origin->destination.approve(resolution.addresses);
  } catch (const PolicyRefusal& refusal) {
    return settle(*origin, refusal.detail);
  }
  if (resolution.cause.failed()) return settle(*origin, resolution.cause);
  if (!origin->egress->proxy) {
    origin->repin(targets, targets, resolution.expires);
    return settle(*origin, Failure::kNone);
  }
  // The administrator chose the proxy, so its own address is not judged.
  resolvers_.back()->resolve(origin->egress->proxy->host,
                             [this, origin, targets, expires = resolution.expires](const Resolution& proxy) {
                               if (proxy.cause.failure == Failure::kDns)
                                 return settle(*origin, Detail::kProxyUnreachable);
                               if (proxy.cause.failed()) return settle(*origin, proxy.cause);
                               origin->repin(targets, proxy.addresses, std::min(expires, proxy.expires));
                               settle(*origin, Failure::kNone);
                             });
}

void Router::settle(Origin& origin, Cause cause) {
  for (const auto& [transfer, generation] : std::exchange(origin.waiting, {})) {
    if (transfer->generation() != generation) continue;  // it ran out of time
    if (!cause.failed()) {
      transport_.send(*transfer, origin.pin);
    } else {
      transport_.fail(*transfer, cause);
    }
  }
}

// An origin with a lookup, a request or a connection is kept. Each of those has a limit, so memory is
// bounded.
void Router::forget_origins(Micros expired_before) {
  std::erase_if(origins_, [&](const auto& entry) {
    const Origin& origin = *entry.second;
    return origin.expires <= expired_before && origin.waiting.empty() && origin.pin.use_count() <= 1;
  });
}

void Router::tidy() {
  forget_origins(monotonic_now());
  sessions_->forget_ended(monotonic_now());
  const Resolver* current = resolvers_.back().get();
  std::erase_if(resolvers_,
                [&](const auto& resolver) { return resolver.get() != current && resolver->idle(); });
}

}  // namespace webhooks::sender
