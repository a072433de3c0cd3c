#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/messages.h"
#include "sender/resolver.h"
#include "sender/transport.h"

namespace webhooks::sender {

// Takes a URL through policy and DNS: to a verdict for a Check, to a pin for a Request.
class Router {
 public:
  // See Resolver for `outdated`.
  Router(event_base* loop, Transport& transport, std::function<bool()> outdated);

  void configure(const Configure& settings);
  void check(const Check& check, const std::function<void(const Verdict&)>& reply);
  void route(const Request& request, Transfer& transfer);

  // Lets go of what has not been used for a while.
  void tidy();

 private:
  struct Egress;
  struct Origin;

  [[nodiscard]] const std::shared_ptr<Egress>& egress_named(std::string_view profile) const;
  const std::shared_ptr<Origin>& origin_of(const Request& request);
  void refresh(const std::shared_ptr<Origin>& origin);
  void take_resolution(const std::shared_ptr<Origin>& origin, const Resolution& resolution);
  void settle(Origin& origin, Cause cause);
  void forget_origins(Micros expired_before);

  event_base* loop_;
  Transport& transport_;
  std::function<bool()> outdated_;
  std::vector<std::unique_ptr<Resolver>> resolvers_;  // the last is current; the others are finishing
  std::map<std::string, std::shared_ptr<Egress>, std::less<>> egresses_;
  std::unordered_map<std::string, std::shared_ptr<Origin>> origins_;
  // Sessions outlast their origins, which are forgotten soon after their last connection.
  std::shared_ptr<SessionCache> sessions_ = std::make_shared<SessionCache>();
  std::uint64_t last_egress_id_ = 0;
  std::size_t max_origins_;
  std::string key_;  // a member only to save an allocation for each request
};

}  // namespace webhooks::sender
