#pragma once

// The scheduler's state for each tenant, host and subscription.

#include <algorithm>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "core/oauth/token_cache.h"
#include "core/scheduling/backlog.h"
#include "core/scheduling/health.h"
#include "core/scheduling/rate_window.h"
#include "core/scheduling/slot_pool.h"
#include "core/signing/signer.h"
#include "core/target.h"

namespace webhooks {

struct TenantHost;
using SubscriptionList = std::list<SubscriptionPtr>;

struct TenantLimits {
  int weight = 0;
  int max_concurrency = 0;
  Rate rate;
};

// Whether a subscription would have a use for more deliveries now.
enum class Demand : std::uint8_t {
  kGone,     // it is not counted
  kWants,    // every first attempt that it is owed is in memory
  kBehind,   // it has more in the queue
  kStopped,  // it is paused or disabled
};

struct Tenant {
  std::string name;
  TenantLimits limits;
  Micros limited_until = kLongAgo;  // the end of its wait for its rate limit, as last reported to the store

  int in_flight = 0;
  SlotPool pool;
  ByStanding<int> queued{};  // how many of its subscriptions wait in the queue of any pool
  std::int64_t bytes = 0;
  double virtual_time = 0;  // slot time used, divided by weight
  // A tenant is runnable while it has something to send and its own limits allow that. Each time one becomes
  // runnable it gets the next number. This is 0 while it is not runnable.
  std::int64_t runnable_number = 0;
  Micros timer = kNever;
  std::array<int, 4> by_demand{};  // its subscriptions, counted by their Demand
  bool relay_waits = false;        // the relay is to be told when it wants deliveries again
  SubscriptionList ready;          // those that have something to send, in round-robin order
  SubscriptionList over_share;     // those that hold too many slots for the tenant's reserve
  SubscriptionList to_read;        // those that need rows read from the queue
};

struct Host {
  std::size_t number = 0;  // in order of first use
  // How often a sender has died with a request to this host in flight, since such a request last got a
  // result.
  int sender_deaths = 0;
  int moves_in = 0;  // how many more of its requests go to the first sender, even though there is a second
  Micros sent_at = kLongAgo;  // of its latest request, by the steady clock
  int in_flight = 0;
  SlotPool pool;
  bool freed = false;                          // it may have a slot for one of `waiting`
  std::multimap<double, TenantHost*> waiting;  // by the virtual time of their tenants
};

// One tenant's use of one host. Counting this keeps a busy tenant from filling a host that others share.
struct TenantHost {
  std::shared_ptr<Tenant> tenant;
  std::shared_ptr<Host> host;
  int in_flight = 0;
  bool waiting = false;  // it is in its host's `waiting`
  Micros latency = kSecond;
  SubscriptionList parked;  // subscriptions that wait because the tenant has used up its share of the host
};

struct SubscriptionLimits {
  bool active = true;  // otherwise only tests are sent
  bool ordered = false;
  int max_concurrency = 0;
  Rate rate;
  bool rate_per_type = false;
};

// Which events a subscription gets.
struct Interest {
  std::vector<std::string> event_types;
  Micros gets_from = kLongAgo;        // events due before this are not for it
  std::string filter;                 // a jsonb value in its stored form; empty for none
  std::vector<std::string> channels;  // in byte order; empty for events of any channel or none
};

// What is read afresh whenever a subscription changes, besides its target and its limits.
struct SubscriptionSettings {
  Interest interest;
  Micros inactive_since = kNever;
  Micros resumed_at = kLongAgo;
  Micros timeout = 0;
  RetryRules rules;
};

struct Subscription : SubscriptionSettings {
  static constexpr double kFirstWindow = 4;
  static constexpr double kLeastWindow = 2;                // one stuck request must not stop the rest
  static constexpr Micros kLeastCost = 10 * kMillisecond;  // below this, differences in latency are noise

  // What its owner has set.
  std::string id;
  std::int64_t key = 0;  // stands for the id in the queue and the history
  Micros created_at = 0;
  Target target;
  unsigned revision = 0;               // of `target`
  std::unique_ptr<Signer> signer;      // made when first needed
  std::unique_ptr<TokenCache> tokens;  // likewise, and only with OAuth2

  // Whether its latest stored attempt got an HTTP status, and how long that attempt took. The scheduler reads
  // both when the subscription is first configured, so that a restart does not make it untried again.
  bool has_answered = false;
  Micros answered_in = 0;

  // The rest belongs to the scheduler.
  bool gone = false;
  SubscriptionLimits limits;
  Micros configured_at = kLongAgo;
  Health health;
  Backlog backlog;
  Demand demand = Demand::kGone;
  Micros limited_until = kLongAgo;  // the end of its wait for its rate limit, as last reported to the store

  std::string host;
  // Its `host` is null until there is something to send, since most subscriptions are idle.
  std::shared_ptr<TenantHost> tenant_host;
  int in_flight = 0;
  std::int64_t bytes = 0;
  double window = kFirstWindow;  // how many requests it may have in flight; answers raise it
  bool was_overloaded = false;   // its window has been cut before, so it now grows slowly
  bool timed_out = false;        // its last request timed out
  Micros latency = 10 * kMillisecond;
  Standing standing = Standing::kUntried;
  int quick_answers = 0;  // in a row
  Micros answered_at = 0;
  Micros busy_since = 0;       // when it last went from no request in flight to one
  unsigned lane_rotation = 0;  // counts its requests, to choose the lane of the next
  int connections = 0;         // an estimate of how many are open, kept only under a rate limit
  Micros booked_at = 0;
  Micros timer = kNever;

  // While it could send, it waits either in one list of its tenant or its TenantHost, or in the queue of one
  // pool.
  SubscriptionList* list = nullptr;
  SubscriptionList::iterator list_place;
  SlotPool* pool = nullptr;
  SlotPool::Place pool_place;
  // Numbers the subscriptions in the order in which they asked the pools for a slot. It is 0 once this one
  // has its slot.
  std::uint64_t arrival = 0;

  // These belong to ReadAhead.
  bool wants_rows = false;         // it is in its tenant's `to_read`, or waits for memory
  std::int64_t refused_bytes = 0;  // the size of the row for which there was no memory
  std::optional<SubscriptionList::iterator> share_place;  // while it waits for its standing's share of memory
  bool share_granted = false;                             // that wait has just ended

  [[nodiscard]] Tenant& tenant() const { return *tenant_host->tenant; }
  // What one request adds to its tenant's virtual time.
  [[nodiscard]] double cost() const {
    return static_cast<double>(std::max(latency, kLeastCost)) / tenant().limits.weight;
  }
  // The caller must hold a pointer to the subscription, since the list or queue may own the last other one.
  void stop_waiting() {
    if (list != nullptr) std::exchange(list, nullptr)->erase(list_place);
    if (pool == nullptr) return;
    --tenant().queued.of(pool_place.applicant.standing);
    std::exchange(pool, nullptr)->dequeue(pool_place);
  }
  [[nodiscard]] int concurrency() const {
    return health.breaker_open() ? 1 : std::min(static_cast<int>(window), limits.max_concurrency);
  }
};

// Whether a tenant or subscription that holds `held` slots or bytes may take `want` more of the `free` ones.
// The last `reserve` of them go only to one that holds none, or at most an eighth of what is still free. So a
// few busy ones cannot take everything.
constexpr bool has_share(std::int64_t held, std::int64_t want, std::int64_t free, std::int64_t reserve) {
  if (want + reserve <= free) return true;
  return held == 0 ? want <= (free + 1) / 2 : (held + want) * 8 <= free;
}

}  // namespace webhooks
