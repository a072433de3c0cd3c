#pragma once

// The parties among which the scheduler shares: tenants, their subscriptions (flows), and hosts.

#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "core/backlog.h"
#include "core/health.h"
#include "core/rate_window.h"

namespace webhooks {

struct Flow;
struct Route;
using FlowPtr = std::shared_ptr<Flow>;
using Line = std::list<FlowPtr>;

struct TenantLimits {
  int weight = 1;
  int max_concurrency = 256;
  Rate rate;
};

struct Tenant {
  std::string name;
  TenantLimits limits;
  Micros limited_until = kLongAgo;  // as last reported

  int in_flight = 0;
  int crowd_in_flight = 0;  // started from `crowded`
  std::int64_t bytes = 0;
  double virtual_time = 0;  // slot time used, divided by weight
  bool contending = false;
  Micros timer = kNever;
  int loaded = 0;      // deliveries in memory
  int dispatched = 0;  // those of them that have had their turn
  Micros offered_at = 0;
  Micros answered_at = 0;
  Line ready;
  Line crowded;  // flows that may not use the tenant's reserve
  Line hungry;   // flows that want rows read
};

struct Host {
  std::size_t number = 0;  // in order of first use
  int strikes = 0;         // sender deaths with it in flight, since its last answer
  int in_flight = 0;
  bool freed = false;
  std::multimap<double, Route*> waiting;  // by virtual time
};

// One tenant's use of one host.
struct Route {
  std::shared_ptr<Tenant> tenant;
  std::shared_ptr<Host> host;
  int in_flight = 0;
  bool waiting = false;
  Micros latency = kSecond;
  Line parked;
};

struct FlowLimits {
  bool active = true;  // otherwise only tests are sent
  bool ordered = false;
  int max_concurrency = 32;
  Rate rate;
  bool rate_per_type = false;
};

struct Flow {
  static constexpr double kFirstWindow = 4;
  static constexpr double kLeastWindow = 2;  // one stuck request must not stop the rest

  std::string id;
  bool gone = false;
  FlowLimits limits;
  Micros configured_at = kLongAgo;
  Health health;
  Backlog backlog;
  Micros limited_until = kLongAgo;  // as last reported

  std::string host;
  std::shared_ptr<Route> route;  // to no host until it has something to send, since most flows are idle
  int in_flight = 0;
  std::int64_t bytes = 0;
  double window = kFirstWindow;  // the concurrency earned
  bool wary = false;             // it has been overloaded, so the window grows slowly
  bool stalled = false;          // its last request timed out
  Micros latency = 10 * kMillisecond;
  unsigned turn = 0;
  int connections = 0;  // a guess, kept only under a rate limit
  Micros booked_at = 0;
  Micros timer = kNever;
  Line* line = nullptr;
  Line::iterator place;
  bool hungry = false;
  std::int64_t refused_bytes = 0;

  [[nodiscard]] Tenant& tenant() const { return *route->tenant; }
  [[nodiscard]] int concurrency() const {
    return health.breaker_open() ? 1 : std::min(static_cast<int>(window), limits.max_concurrency);
  }
};

// Whether a party that holds `held` may take `want` more. The last `reserve` goes only to those who hold
// little, so a few parties that never give anything back cannot shut out the rest.
constexpr bool has_share(std::int64_t held, std::int64_t want, std::int64_t free, std::int64_t reserve) {
  if (want + reserve <= free) return true;
  return held == 0 ? want <= (free + 1) / 2 : (held + want) * 8 <= free;
}

}  // namespace webhooks
