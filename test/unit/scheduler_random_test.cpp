// Days of random traffic, faults and changes. Simulation checks every request; this checks that once the
// receivers mend, all that is owed arrives without another nudge.

#include <gtest/gtest.h>

#include "simulation.h"

namespace webhooks {
namespace {

class RandomDays : public testing::TestWithParam<int> {
 protected:
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[sim.pick(0, std::ssize(choices) - 1)];
  }
  bool chance(int percent) { return sim.pick(0, 99) < percent; }
  std::string any_tenant() { return one_of({"a", "b", "c"}); }
  std::string any_host() { return one_of({"x", "y", "z"}); }

  Rate any_rate() {
    if (chance(60)) return {};
    return {one_of({1, 3, 20}), one_of({kSecond / 10, kSecond, 2 * kSecond, 5 * kSecond, kMinute})};
  }

  void give_receiver(Endpoint& endpoint) {
    const int failing = one_of({0, 0, 10, 50, 100});
    const Micros slowest = one_of({5 * kMillisecond, kSecond});
    endpoint.answer = [=, this](const Delivery&) {
      const Micros takes = sim.pick(kMillisecond, slowest);
      if (!chance(failing)) return Reply{200, takes};
      return one_of<Reply>({{500, takes}, {429, takes}, {503, takes, 30}, {409, takes}, {200, kHour}});
    };
  }

  void post(Endpoint& endpoint) {
    for (int count = one_of({1, 1, 5, 30}); count > 0; --count) {
      sim.post(endpoint, 1,
               {chance(90) ? sim.pick(10, 5000) : one_of({40'000, 300'000, 2'000'000}),
                chance(70) ? std::optional(sim.pick(1, 4)) : std::nullopt, one_of({"p", "q"})});
    }
  }

  void act() {
    Endpoint& endpoint = sim.endpoints[sim.pick(0, std::ssize(sim.endpoints) - 1)];
    SubscriptionLimits& limits = endpoint.limits;
    switch (sim.pick(0, 29)) {
      case 0:
        limits.active = chance(70);
        break;
      case 1:
        limits.ordered = !limits.ordered;
        break;
      case 2:
        limits.max_concurrency = one_of({1, 2, 8, 32});
        break;
      case 3:
        limits.rate = any_rate();
        break;
      case 4:
        limits.rate_per_type = !limits.rate_per_type;
        break;
      case 5:
        endpoint.host = any_host();
        break;
      case 6:
        return sim.set(any_tenant(), {one_of({1, 5}), one_of({1, 4, 32, 256}), any_rate()});
      case 7:
        return sim.set(
            {one_of({1, 6, 32, 1024}), one_of({1, 2, 8, 128}), one_of({64 << 10, 1 << 20, 64 << 20})});
      case 8:
        return sim.retry_now(endpoint);
      case 9:
        return chance(50) ? sim.expire(endpoint) : sim.replay(endpoint);
      case 10:
        return chance(20) ? sim.discard(endpoint) : sim.replay(endpoint);
      case 11:
        return chance(30) ? sim.restart() : give_receiver(endpoint);
      case 12:
        return give_receiver(endpoint);
      case 13:
        sim.post(endpoint, 1, {.lane = Lane::kTest});
        return;
      case 14:
        if (chance(80)) return;
        sim.unsubscribe(endpoint);
        return give_receiver(sim.add(any_tenant(), any_host()));
      default:
        return post(endpoint);
    }
    sim.changed(endpoint);
  }

  void mend_and_check() {
    for (Endpoint& endpoint : sim.endpoints) endpoint.always({});
    sim.run(10 * kDay);

    for (const Endpoint& endpoint : sim.endpoints) {
      const std::size_t pending = sim.pending(endpoint);
      if (endpoint.limits.active && endpoint.subscription->health.disabled_reason.empty()) {
        EXPECT_EQ(pending, 0U) << endpoint.id;
      }
      EXPECT_EQ(endpoint.delivered + endpoint.discarded + endpoint.dead.size() + pending, endpoint.posted);
      EXPECT_EQ(endpoint.subscription->backlog.in_memory(), 0U);
    }
    EXPECT_EQ(sim.scheduler().in_flight(), 0);
    EXPECT_EQ(sim.scheduler().bytes(), 0);
    EXPECT_EQ(sim.scheduler().next_wakeup(), kNever);
    EXPECT_LT(sim.wakeups, 20 * sim.queue.writes) << "it wakes without progress";
  }

  Simulation sim{static_cast<std::uint64_t>(GetParam())};
};

TEST_P(RandomDays, BreakNoRuleAndStrandNothing) {
  sim.lost_per_thousand = one_of({0, 50});
  for (int n = one_of({2, 6, 20}); n > 0; --n) {
    give_receiver(sim.add(any_tenant(), any_host(), {.ordered = chance(50), .rate = any_rate()}));
  }
  for (int step = 0; step < 300; ++step) {
    act();
    sim.run(chance(2) ? sim.pick(0, 12 * kHour)
                      : sim.pick(0, one_of({2 * kMillisecond, kSecond, 10 * kSecond})));
  }
  mend_and_check();
}

// Here deliveries go in trains.
TEST_P(RandomDays, NorAtFullSpeed) {
  sim.lost_per_thousand = one_of({0, 2});
  sim.set({1024, one_of({8, 128})});
  for (int n = one_of({1, 3, 12}); n > 0; --n) {
    sim.add(any_tenant(), "x", {.ordered = chance(30), .rate = {}}).answer = [this](const Delivery&) {
      return Reply{sim.pick(0, 499) == 0 ? 500 : 200, sim.pick(100, 400)};
    };
  }
  for (int n = 0; n < 3000; ++n)
    sim.post(sim.endpoints[n % sim.endpoints.size()], 1, {.key = sim.pick(1, 200)});
  while (sim.followers == 0 && sim.wakeups < 2000) sim.run(kMillisecond);
  for (int step = 0; step < 20; ++step) {
    act();
    sim.run(sim.pick(0, kMillisecond));
  }
  mend_and_check();
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomDays, testing::Range(0, 16));

}  // namespace
}  // namespace webhooks
