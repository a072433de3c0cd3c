#pragma once

// The parties among which the scheduler shares: tenants, their subscriptions, and hosts.

#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "core/scheduling/backlog.h"
#include "core/scheduling/health.h"
#include "core/scheduling/rate_window.h"
#include "core/signing/signer.h"
#include "core/target.h"

namespace webhooks {

struct Subscription;
struct Route;
using SubscriptionPtr = std::shared_ptr<Subscription>;
using Line = std::list<SubscriptionPtr>;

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
  Line crowded;  // subscriptions that may not use the tenant's reserve
  Line hungry;   // subscriptions that want rows read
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

struct SubscriptionLimits {
  bool active = true;  // otherwise only tests are sent
  bool ordered = false;
  int max_concurrency = 32;
  Rate rate;
  bool rate_per_type = false;
};

struct Subscription {
  static constexpr double kFirstWindow = 4;
  static constexpr double kLeastWindow = 2;  // one stuck request must not stop the rest

  // What its owner has set.
  std::string id;
  std::vector<std::string> event_types;
  std::string filter;  // a jsonb value in its stored form; empty for none
  Micros created_at = 0;
  Micros gets_from = 0;  // events due before this are not for it
  Micros inactive_since = kNever;
  Micros resumed_at = kLongAgo;
  Micros timeout = 0;
  RetryRules rules;
  Target target;
  unsigned revision = 0;           // of `target`
  std::unique_ptr<Signer> signer;  // made when first needed

  // Whether its latest stored attempt got an HTTP status, and how long that attempt took. The scheduler reads
  // both when the subscription is first configured, so that a restart does not make it a stranger again.
  bool has_answered = false;
  Micros answered_in = 0;

  // The rest belongs to the scheduler.
  bool gone = false;
  SubscriptionLimits limits;
  Micros configured_at = kLongAgo;
  Health health;
  Backlog backlog;
  Micros limited_until = kLongAgo;  // as last reported

  std::string host;
  std::shared_ptr<Route>
      route;  // to no host until it has something to send, since most subscriptions are idle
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
