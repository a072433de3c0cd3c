// More receivers hang than there are slots.

#include <gtest/gtest.h>

#include "simulation.h"

namespace webhooks {
namespace {

constexpr Reply kHang{200, kHour};

struct Scene {
  const char* name;
  int endpoints = 1500;
  int tenants = 1500;  // the healthy subscription belongs to the first, if there is only one
  int hosts = 1500;    // likewise
  Reply reply = kHang;
  std::int64_t bytes = 1000;
  int slots = 1024;
};

class ManyHanging : public testing::TestWithParam<Scene> {
 protected:
  ManyHanging() {
    sim.set({scene.slots, 128});
    for (int n = 0; n < scene.endpoints; ++n)
      sim.add("t" + std::to_string(n % scene.tenants), "h" + std::to_string(n % scene.hosts));
  }

  Endpoint& add_healthy() {
    return sim.add(scene.tenants == 1 ? "t0" : "good", scene.hosts == 1 ? "h0" : "good");
  }

  void post_to_all(Reply reply, int count, std::int64_t bytes) {
    for (int n = 0; n < scene.endpoints; ++n) {
      sim.endpoints[n].always(reply);
      sim.post(sim.endpoints[n], count, {bytes});
    }
  }

  // How long a new delivery waits for its request.
  Micros wait_of(Endpoint& endpoint, std::int64_t bytes = 1000) {
    const Micros began = sim.now;
    const std::size_t sent = endpoint.requests.size();
    sim.post(endpoint, 1, {bytes});
    while (endpoint.requests.size() == sent && sim.now < began + kMinute && !HasFailure())
      sim.run(50 * kMillisecond);
    return (endpoint.requests.size() == sent ? sim.now : endpoint.requests.back().at) - began;
  }

  void hang_beside(Endpoint& healthy) {
    post_to_all(scene.reply, 2, scene.bytes);
    for (int step = 0; step < 10; ++step) {
      sim.run(sim.pick(0, 3 * kSecond));
      ASSERT_LT(wait_of(healthy), kSecond) << step;
    }
  }

  const Scene scene = GetParam();
  Simulation sim;
};

TEST_P(ManyHanging, NeverDelayOneThatHasAnsweredEvenAfterARestart) {
  Endpoint& healthy = add_healthy();
  wait_of(healthy);
  post_to_all(scene.reply, 2, scene.bytes);
  for (int step = 0; step < 12; ++step) {
    if (step == 6) sim.restart();
    sim.run(sim.pick(0, 4 * kSecond));
    ASSERT_EQ(wait_of(healthy, scene.bytes), 0) << step;
  }
}

TEST_P(ManyHanging, LetANewSubscriptionInSoon) {
  post_to_all(scene.reply, 2, scene.bytes);
  for (int step = 0; step < 3; ++step) {
    sim.run(sim.pick(kSecond, 9 * kSecond));
    ASSERT_LE(wait_of(add_healthy()), scene.slots < 1024 ? 10 * kSecond : 3 * kSecond) << step;
  }
}

TEST_P(ManyHanging, AllAtOnceAfterAnsweringLeaveRoom) {
  if (scene.slots < 1024) return;  // too few express slots to outlast a timeout
  Endpoint& healthy = add_healthy();
  wait_of(healthy);
  post_to_all({}, 1, 1000);
  sim.run(kSecond);
  hang_beside(healthy);
}

TEST_P(ManyHanging, AllAtOnceInTheMiddleOfAnsweringLeaveRoom) {
  if (scene.slots < 1024 || scene.hosts < scene.endpoints || scene.tenants == 1) return;
  Endpoint& healthy = add_healthy();
  sim.post(healthy, 3);
  post_to_all({}, 3, 1000);
  sim.run(kSecond / 2);
  hang_beside(healthy);
}

INSTANTIATE_TEST_SUITE_P(
    Scenes, ManyHanging,
    testing::Values(Scene{"Database"}, Scene{.name = "SharedHost", .endpoints = 300, .hosts = 1},
                    Scene{.name = "FewHosts", .hosts = 12},
                    Scene{.name = "OneTenant", .endpoints = 500, .tenants = 1},
                    Scene{.name = "LargePayloads", .endpoints = 300, .bytes = 1 << 20},
                    Scene{.name = "NineSeconds", .reply = {200, 9 * kSecond}},
                    Scene{.name = "Connecting", .reply = {0, 3 * kSecond, 0, Failure::kConnect}},
                    Scene{.name = "TwoSlots", .endpoints = 1, .slots = 2},
                    Scene{.name = "EightSlots", .endpoints = 100, .slots = 8}),
    [](const auto& scene) { return scene.param.name; });

TEST(ColdStart, OfThousandsOfHealthySubscriptionsIsQuick) {
  Simulation sim;
  for (int n = 0; n < 5000; ++n) sim.post(sim.add("t" + std::to_string(n), "h" + std::to_string(n % 1000)));
  sim.run(15 * Reply().takes);
  for (const Endpoint& endpoint : sim.endpoints) ASSERT_EQ(endpoint.delivered, 1);
}

TEST(Waiting, ThousandsOfSubscriptionsCauseNoReadsAndFewWakeups) {
  for (const std::int64_t bytes : {1000, 1 << 20}) {
    Simulation sim;
    for (int n = 0; n < 2000; ++n) {
      Endpoint& endpoint = sim.add("t" + std::to_string(n), "h" + std::to_string(n));
      endpoint.always(kHang);
      sim.post(endpoint, 2, {bytes});
    }
    sim.run(kSecond);
    sim.queue.reads = sim.wakeups = 0;
    Endpoint& healthy = sim.add("good", "good");
    sim.post(healthy, 1000);
    sim.run(5 * kSecond);
    EXPECT_EQ(healthy.delivered, 1000);
    EXPECT_LT(sim.queue.reads, 2000);
    EXPECT_LT(sim.wakeups, 500);
  }
}

TEST(SlowReceivers, ShareByWeightAndStarveNoWorseStanding) {
  Simulation sim;
  sim.set({16, 128});
  for (const int weight : {1, 3}) {
    sim.set(std::to_string(weight), {weight, 256, {}});
    Endpoint& endpoint = sim.add(std::to_string(weight), "h");
    endpoint.answer = [&](const Delivery&) { return Reply{200, sim.pick(kSecond, 3 * kSecond)}; };
    sim.post(endpoint, 2000);
  }
  Endpoint& unlucky = sim.add("unlucky", "u");
  unlucky.always(kHang);
  sim.post(unlucky);
  sim.run(kSecond);
  unlucky.always({});
  sim.run(20 * kSecond);
  EXPECT_EQ(unlucky.delivered, 1);
  sim.run(5 * kMinute);
  EXPECT_NEAR(1.0 * sim.endpoints[1].delivered / sim.endpoints[0].delivered, 3, 0.6);
}

}  // namespace
}  // namespace webhooks
