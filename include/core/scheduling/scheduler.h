#pragma once

// The scheduler decides what is sent next. It has no clock and does no I/O. The glossary in
// docs/architecture.md explains its words. Its invariants:
//
// 1. The stored queue is the truth. Whatever is in memory can be dropped and read again.
// 2. A delivery is in memory at most once, from when it is read until it is recorded or put back. For an
//    ordered subscription, only the oldest pending delivery of each ordering key is in memory.
// 3. No request starts that would exceed a rate limit, or the concurrency limit of its subscription, tenant,
//    host or database. Each slot is counted once, and given back by take_result(), free_slots() or
//    put_back().
// 4. Slow, untried and unresponsive subscriptions hold only a bounded share of those slots and of the memory,
//    however many they are (slot_pool.h, read_ahead.h).
// 5. When slots are short, tenants share slot time by weight, and when max_rate is the limit they share the
//    requests. A tenant's subscriptions go round robin.
// 6. A subscription with pending deliveries is never forgotten. It has a request in flight, a timer, or a
//    place in a list or queue that is looked at when the thing it waits for is released. review() restores
//    this after every change.
// 7. Waiting subscriptions are never searched, so their number does not add to the cost of other requests.

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/scheduling/pace.h"
#include "core/scheduling/rate_limits.h"
#include "core/scheduling/read_ahead.h"
#include "core/scheduling/subscription.h"

namespace webhooks {

struct Limits {
  int max_concurrency = 0;
  int max_host_concurrency = 0;
  std::int64_t max_bytes = 0;
  int max_rate = 0;  // requests a second; 0 for no limit
};

// Requests for one host that the sender sends one after the other, so that they need only one slot between
// them.
struct Train {
  std::uint64_t id;
  int room;                                // how many more deliveries may join it
  std::optional<std::size_t> sender = {};  // the sender process that was given its first request
};

// The slots that a request takes in the pools of its tenant, its host and the database.
struct Admission {
  Standing standing = Standing::kResponsive;
  std::array<SlotKind, 3> kinds{};
};

// A delivery that is to be sent now. It holds its slots until take_result() or put_back().
struct Dispatch {
  SubscriptionPtr subscription;
  Delivery delivery;
  Micros at = 0;
  bool probe = false;
  Admission admission;
  // If this is later than `at`, a rate limit has put the delivery off. It must be stored with this time, not
  // sent.
  Micros put_off_until = kLongAgo;
  std::shared_ptr<TenantHost> tenant_host;
  std::vector<Booking> bookings;
  // A train's dispatches share one slot of their tenant, host and database. The last to drop this pointer
  // frees it.
  std::shared_ptr<Train> train;
  // Those that are for one subscription share its slot in the same way.
  std::shared_ptr<void> subscription_slot;
};

class Scheduler {
 public:
  explicit Scheduler(Micros now) : rates_(now) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  void configure(const Limits& limits);
  void configure(const std::string& tenant, const TenantLimits& limits, Micros now);
  // Adds or updates a subscription, and calls reread(). Its tenant must be configured first, and never
  // changes.
  void configure(const SubscriptionPtr& subscription, const std::string& tenant, const std::string& host,
                 const SubscriptionLimits& limits, Micros now);
  // Call this after a change to its stored rows. It forgets the deliveries in memory that have not been sent.
  void reread(const SubscriptionPtr& subscription, Micros now);
  void remove(const SubscriptionPtr& subscription, Micros now);
  // Call this after a change to its health.
  void review(const SubscriptionPtr& subscription, Micros now);

  // A delivery that has just been stored. It is kept if there is room, and read back later if not.
  void offer(const SubscriptionPtr& subscription, Delivery& delivery, Micros now);
  // Whether any request has ended in the last 50 ms.
  [[nodiscard]] bool has_recent_result(Micros now) const;
  // How many of the subscription's ready first attempts are likely to be sent within the next 50 ms. For a
  // slow receiver that is none, so its deliveries do not make the relay pause.
  [[nodiscard]] std::size_t sendable_soon(const Subscription& subscription) const;
  // Whether more deliveries of the tenant would only wait in the queue. If so, take_wanting_tenants() returns
  // the tenant once that has changed.
  bool has_enough(const std::string& tenant, Micros now);
  std::vector<std::string> take_wanting_tenants() { return std::exchange(wanting_, {}); }
  // Whether max_rate has delayed a request in the last second or so.
  [[nodiscard]] bool is_at_max_rate(Micros now) const { return now < paced_until_ + kSecond; }
  [[nodiscard]] bool wants_rows() const { return read_ahead_.has_wants(); }
  void read(QueueReader& reader, Micros now);

  // Lets time pass. Call it before next().
  void advance(Micros now);
  [[nodiscard]] Micros next_wakeup() const;
  std::optional<Dispatch> next(Micros now);
  // Picks another delivery for the train of `last`, if it has a train with room. Trains form only at full
  // speed.
  std::optional<Dispatch> follow(const Dispatch& last, Micros now);

  // Whether a dispatch that has had to wait may still be sent. If not, the caller puts it back.
  bool confirm(Dispatch& dispatch, Micros now);
  void cancel_bookings(const Dispatch& dispatch) { rates_.cancel(dispatch.bookings, dispatch.at); }

  // Learns from the result and frees the slots. The delivery stays in memory until recorded() is called.
  void take_result(Dispatch& dispatch, const Result& result, Micros now);
  void free_slots(Dispatch& dispatch, Micros now);
  // There is no decision if the row was discarded or replayed while the request was in flight.
  void recorded(const Dispatch& dispatch, const std::optional<Decision>& decision, Micros now);
  // Frees the slots and forgets the delivery, which is read again.
  void put_back(Dispatch& dispatch, Micros now);

  // The subscriptions and tenants whose holds have changed, which the health views must be told of.
  struct ChangedHolds {
    std::vector<SubscriptionPtr> subscriptions;
    std::vector<std::shared_ptr<Tenant>> tenants;
  };
  [[nodiscard]] bool has_changed_holds() const {
    return !changed_.subscriptions.empty() || !changed_.tenants.empty();
  }
  ChangedHolds take_changed_holds() { return std::exchange(changed_, {}); }
  void report_hold(const SubscriptionPtr& subscription) { changed_.subscriptions.push_back(subscription); }

  // Counts requests that an earlier worker sent against their rate limit.
  void restore(const Booking& booking, Micros sent_at, int requests) {
    rates_.book(booking, sent_at, requests);
  }
  void forget_idle(Micros now);
  [[nodiscard]] int in_flight() const { return in_flight_; }
  [[nodiscard]] std::int64_t bytes() const { return read_ahead_.bytes(); }

 private:
  using TenantPtr = std::shared_ptr<Tenant>;

  // Of tenants with equal virtual time, the one that became runnable last goes first. So one that was idle
  // does not wait for a whole round of the busy ones.
  using Rank = std::pair<double, std::int64_t>;
  static Rank rank_of(const Tenant& tenant) { return {tenant.virtual_time, -tenant.runnable_number}; }

  struct PoolUse {
    SlotPool* pool;
    const int* limit;
  };

  // These are in admission.cpp.
  void update_standing(Subscription& subscription, const Result& result, Micros now);
  std::array<PoolUse, 3> pools_of(const TenantHost& tenant_host);
  std::optional<Admission> admit(const SubscriptionPtr& subscription, bool called, Micros now);
  void take_pool_slots(const Dispatch& dispatch);
  [[nodiscard]] bool expects_free_slot() const;
  void release_pool_slots(const Dispatch& dispatch, Micros now);
  void note_change(const PoolUse& use);
  void collect_due_pools(Micros now);
  SubscriptionPtr call_from_pools(Micros now);

  // These are in demand.cpp.
  static void update_demand(Subscription& subscription, Micros opens);
  void report_demand(Tenant& tenant, Micros now);

  TenantPtr& tenant_named(const std::string& name);
  const std::shared_ptr<Host>& host_named(const std::string& name);
  std::shared_ptr<TenantHost> tenant_host_of(const TenantPtr& tenant, const std::shared_ptr<Host>& host);
  Micros opens_at(const Subscription& subscription, Lane lane, Micros now);
  static std::optional<Lane> ready_lane(const Subscription& subscription);
  std::optional<Lane> next_lane(const Subscription& subscription, Micros now);
  void unload(Subscription& subscription, Lane lane);
  void review(const TenantPtr& tenant, Micros now);
  [[nodiscard]] bool has_host_share(const TenantHost& tenant_host) const;
  void park(const SubscriptionPtr& subscription);
  void mark_freed(const std::shared_ptr<Host>& host);
  bool unpark(Micros now);
  std::optional<Dispatch> serve(const SubscriptionPtr& subscription, bool called, Micros now);
  [[nodiscard]] bool has_database_share(const Tenant& tenant) const;
  void note_speed(TenantHost& tenant_host, const Result& result, Micros now);
  void count_slot(TenantHost& tenant_host, int change);
  Dispatch start(const SubscriptionPtr& subscription, Lane lane, const Dispatch* last, Micros now);
  [[nodiscard]] std::shared_ptr<Train> form_train(const Dispatch& first);

  Limits limits_;
  int in_flight_ = 0;
  SlotPool pool_;
  Micros free_slot_by_ = kNever;  // until then, a slot is expected to come free; otherwise kNever
  std::uint64_t arrivals_ = 0;
  double virtual_time_ = 0;
  std::uint64_t last_train_ = 0;
  Micros result_at_ = 0;
  double result_gap_ = kMillisecond;  // the time between results, as a moving average
  RateLimits rates_;
  Pace pace_;
  Micros paced_until_ = kLongAgo;  // the end of the latest wait for max_rate
  bool waits_for_pace_ = false;
  std::vector<std::string> wanting_;
  ChangedHolds changed_;
  ReadAhead read_ahead_;
  Micros memory_retry_at_ = kLongAgo;

  std::unordered_map<std::string, TenantPtr> tenants_;
  std::unordered_map<std::string, std::shared_ptr<Host>> hosts_;
  std::map<std::pair<const Tenant*, const Host*>, std::shared_ptr<TenantHost>> tenant_hosts_;

  std::map<Rank, TenantPtr> runnable_;
  std::int64_t times_runnable_ = 0;
  std::vector<std::shared_ptr<Host>> freed_hosts_;
  std::set<std::pair<Micros, SubscriptionPtr>> subscription_timers_;
  std::set<std::pair<Micros, TenantPtr>> tenant_timers_;
  // forget_idle() keeps the tenants and hosts whose pools are in these.
  std::map<std::pair<Micros, const SlotPool*>, PoolUse> pool_timers_;
  std::deque<PoolUse> due_pools_;
};

}  // namespace webhooks
