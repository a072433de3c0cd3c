#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "core/scheduling/scheduler.h"
#include "fake_queue.h"

namespace webhooks {

struct Reply {
  int status = 200;
  Micros takes = 20 * kMillisecond;  // from the timeout on, there is no answer
  std::uint32_t retry_after_s = 0;
  Failure failure = Failure::kNone;  // in place of the status
};

struct Posting {
  std::int64_t bytes = 1000;
  std::optional<std::int64_t> key = std::nullopt;
  std::string type = "a";
  Lane lane = Lane::kFirst;
};

// A subscription and its receiver.
struct Endpoint {
  struct Request {
    Micros at;
    Micros event_at;
    Lane lane;
    bool probe;
  };

  std::string id;
  std::string tenant;
  std::string host;
  SubscriptionLimits limits;
  RetryRules rules{8, 5 * kSecond, kHour, {}, {408, 425, 429, 5}, {2}};
  Micros timeout = 10 * kSecond;
  std::function<Reply(const Delivery&)> answer = [](const Delivery&) { return Reply{}; };

  SubscriptionPtr subscription;
  std::vector<Request> requests;
  std::vector<Delivery> dead;
  std::optional<Result> latest;  // what the store would know after a restart
  int posted = 0;
  int delivered = 0;
  int discarded = 0;

  void always(Reply reply) {
    answer = [reply](const Delivery&) { return reply; };
  }
};

// Drives a Scheduler in virtual time as the worker does. Whatever the test, it fails when a limit is
// exceeded, order is broken or the scheduler spins.
class Simulation {
 public:
  explicit Simulation(std::uint64_t seed = 1) : random(seed) { restart(); }

  // A subscription's max_concurrency and the byte limit may be left out.
  Endpoint& add(const std::string& tenant, const std::string& host, const SubscriptionLimits& limits = {});
  void set(const Limits& limits);
  void set(const std::string& tenant, const TenantLimits& limits);
  // After a change to its host, its limits or its rows.
  void changed(Endpoint& endpoint);
  // These do what the SQL functions of the same names do.
  void retry_now(Endpoint& endpoint);
  void replay(Endpoint& endpoint);
  void discard(Endpoint& endpoint);
  void unsubscribe(Endpoint& endpoint);
  // Turns every pending delivery into a dead letter.
  void expire(Endpoint& endpoint);
  // Loses all that is only in memory.
  void restart();

  // Returns the last one's event_at.
  Micros post(Endpoint& endpoint, int count = 1, const Posting& posting = {});
  void every(Micros gap, Micros duration, const std::function<void()>& act);
  void run(Micros duration);

  std::int64_t pick(std::int64_t least, std::int64_t most) {
    return std::uniform_int_distribution(least, most)(random);
  }
  std::size_t pending(const Endpoint& endpoint) { return queue.rows(endpoint.id).size(); }
  Scheduler& scheduler() { return *scheduler_; }

  Micros now = 1000 * kDay;
  std::mt19937_64 random;
  FakeQueue queue;
  std::deque<Endpoint> endpoints;
  int lost_per_thousand = 0;  // requests that a dying sender takes with it
  std::int64_t wakeups = 0;
  std::int64_t followers = 0;  // requests sent behind another in a train

 private:
  using Flight = std::shared_ptr<Dispatch>;

  void settle();
  void check_bytes(std::int64_t before);
  void place(const Flight& flight);
  void send(Endpoint& endpoint, const Flight& flight);
  void go_on(std::uint64_t train, bool success);
  void recall();
  Endpoint& endpoint_of(const Dispatch& dispatch) { return endpoints[std::stoul(dispatch.subscription->id)]; }
  void count(const Endpoint& endpoint, const std::string& host, int step);
  void arrive(const std::string& limiter, const Rate& rate, Micros at);
  void record(Endpoint& endpoint, const Flight& flight, Decision decision);
  void later(Micros delay, const std::function<void()>& act);

  std::unique_ptr<Scheduler> scheduler_;
  int life_ = 0;
  Limits limits_{1024, 128, 64 << 20};
  std::map<std::string, TenantLimits> tenants_;
  std::multimap<Micros, std::function<void()>> agenda_;
  std::map<std::string, int> in_flight_;
  std::map<std::string, std::multiset<Micros>> meters_;  // arrivals, as receivers see them
  std::deque<std::pair<Booking, Micros>> bookings_;
  std::map<std::uint64_t, std::deque<Flight>> trains_;  // those that wait behind a request in flight
  Micros last_event_at_ = 0;
};

}  // namespace webhooks
