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
  Router(event_base* loop, Transport& transport);

  void configure(const Configure& settings);
  void check(const Check& check, const std::function<void(const Verdict&)>& reply);
  void route(const Request& request, Transfer& transfer);

  // Lets go of what has not been used for a while.
  void sweep();

  [[nodiscard]] bool idle() const;

 private:
  struct Egress;
  struct Route;

  [[nodiscard]] const std::shared_ptr<Egress>& egress_named(std::string_view profile) const;
  const std::shared_ptr<Route>& route_of(const Request& request);
  void refresh(const std::shared_ptr<Route>& route);
  void take_answer(const std::shared_ptr<Route>& route, const Answer& answer);
  void settle(Route& route, Failure failure);
  void forget_routes(Micros expired_before);

  event_base* loop_;
  Transport& transport_;
  std::vector<std::unique_ptr<Resolver>> resolvers_;  // the last is current; the others are finishing
  std::map<std::string, std::shared_ptr<Egress>, std::less<>> egresses_;
  std::unordered_map<std::string, std::shared_ptr<Route>> routes_;
  std::size_t max_routes_;
  std::string key_;  // kept for its capacity
};

}  // namespace webhooks::sender
