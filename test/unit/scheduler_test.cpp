#include <gtest/gtest.h>

#include <algorithm>

#include "simulation.h"

namespace webhooks {
namespace {

constexpr Reply kHang{200, kHour};
constexpr Reply kSlow{200, 100 * kMillisecond};
constexpr std::int64_t kMegabyte = 1 << 20;

std::string name(const char* kind, std::int64_t number) { return kind + std::to_string(number); }

Endpoint& busy(Simulation& sim, const std::string& tenant, const std::string& host, int backlog,
               Reply reply = kSlow, const Posting& posting = {}) {
  Endpoint& endpoint = sim.add(tenant, host);
  endpoint.always(reply);
  sim.post(endpoint, backlog, posting);
  return endpoint;
}

// Answers that never come in step.
void vary(Simulation& sim, Endpoint& endpoint, Micros takes) {
  endpoint.answer = [&sim, takes](const Delivery&) { return Reply{200, sim.pick(takes / 2, takes * 3 / 2)}; };
}

bool is_served_at_once(Simulation& sim, Endpoint& endpoint, const Posting& posting = {}) {
  const Micros event_at = sim.post(endpoint, 1, posting);
  sim.run(0);
  return !endpoint.requests.empty() && endpoint.requests.back().event_at == event_at;
}

double ratio(const Endpoint& a, const Endpoint& b) { return 1.0 * a.delivered / b.delivered; }

TEST(Shares, FollowWeightsWhateverIsScarce) {
  for (const Limits limits : {Limits{1, 128}, Limits{4, 128}, Limits{40, 128}, Limits{1024, 1},
                              Limits{1024, 8}, Limits{1024, 32}}) {
    SCOPED_TRACE(name("database ", limits.max_concurrency) + name(", host ", limits.max_host_concurrency));
    Simulation sim;
    sim.set(limits);
    const int slots = std::min(limits.max_concurrency, limits.max_host_concurrency);
    for (const int weight : {1, 2, 4}) {
      sim.set(name("t", weight), {weight, 256, {}});
      vary(sim, busy(sim, name("t", weight), "shared", 1500), kSlow.takes);
    }
    sim.run(200 * kSecond / slots);
    EXPECT_NEAR(ratio(sim.endpoints[1], sim.endpoints[0]), 2, 0.3);
    // With 8 slots, the host's reserve keeps the heaviest tenant a little short of its share.
    EXPECT_NEAR(ratio(sim.endpoints[2], sim.endpoints[0]), 4, 0.8);
  }
}

TEST(Shares, AreOfSlotTimeAndDoNotGrowWithSubscriptions) {
  Simulation sim;
  sim.set({16, 128});
  const Endpoint& one = busy(sim, "small", "a", 3000);
  for (int n = 0; n < 20; ++n) busy(sim, "large", name("h", n), 100, {200, 400 * kMillisecond});
  sim.run(30 * kSecond);
  EXPECT_NEAR(one.delivered, 8 * 300, 200);
  for (int n = 1; n <= 20; ++n) EXPECT_NEAR(sim.endpoints[n].delivered, 8 * 75 / 20, 6);
}

TEST(Shares, IdlingEarnsNoCredit) {
  Simulation sim;
  sim.set({4, 128});
  Endpoint& early = busy(sim, "early", "a", 2000);
  Endpoint& late = busy(sim, "late", "b", 1);
  sim.run(30 * kSecond);
  early.delivered = late.delivered = 0;
  sim.post(late, 1000);
  sim.run(5 * kSecond);
  EXPECT_NEAR(ratio(early, late), 1, 0.1);
}

TEST(Shares, FirstAttemptsRetriesAndReplaysTakeTurns) {
  Simulation sim;
  Endpoint& endpoint = sim.add("t", "h", {.max_concurrency = 1, .rate = {}});
  for (const Lane lane : {Lane::kReplay, Lane::kRetry, Lane::kFirst}) sim.post(endpoint, 500, {.lane = lane});
  sim.run(700 * Reply().takes - 1);
  const auto sent = [&](Lane lane) {
    return std::ranges::count(endpoint.requests, lane, &Endpoint::Request::lane);
  };
  EXPECT_EQ(sent(Lane::kFirst), 400);
  EXPECT_EQ(sent(Lane::kRetry), 200);
  EXPECT_EQ(sent(Lane::kReplay), 100);
}

TEST(Shares, AQuietTenantIsServedAtOnceBesideOneAtFullSpeed) {
  Simulation sim;
  for (int n = 0; n < 8; ++n) vary(sim, busy(sim, "busy", "h", 1500), kMillisecond);
  Endpoint& quiet = sim.add("quiet", "h");
  for (int step = 0; step < 4; ++step) {
    sim.run(25 * kMillisecond);
    ASSERT_TRUE(is_served_at_once(sim, quiet));
  }
  EXPECT_GT(sim.followers, 1000);
}

TEST(MaxRate, HoldsInEverySecondAndIsReached) {
  for (const int rate : {1, 7, 500, 20000}) {
    SCOPED_TRACE(rate);
    Simulation sim;
    sim.set({1024, 128, 0, rate});
    for (int n = 0; n < 8; ++n) vary(sim, busy(sim, name("t", n), "h", rate / 3 + 5), kMillisecond);
    const Micros duration = rate < 100 ? 4 * kSecond : 2 * kSecond;
    sim.run(duration);
    std::vector<Micros> times;
    for (const Endpoint& endpoint : sim.endpoints) {
      for (const auto& request : endpoint.requests) times.push_back(request.at);
    }
    std::ranges::sort(times);
    const double expected = 1.0 * rate * static_cast<double>(duration) / kSecond;
    EXPECT_NEAR(static_cast<double>(times.size()), expected, expected / 50 + 1);
    const std::size_t most = rate + rate / 50 + 1;
    for (std::size_t i = most; i < times.size(); ++i) ASSERT_GE(times[i] - times[i - most], kSecond);
    EXPECT_TRUE(sim.scheduler().is_at_max_rate(sim.now));
  }
}

TEST(MaxRate, SetsNoTimerInThePastWhileNothingMayBeSent) {
  Simulation sim;
  sim.set({1024, 128, 0, 10});
  busy(sim, "t", "h", 100);
  sim.run(kSecond);
  sim.scheduler().advance(sim.now + kMinute);
  EXPECT_GT(sim.scheduler().next_wakeup(), sim.now + kMinute);
}

TEST(MaxRate, IsSharedByWeightHoweverSlowTheReceivers) {
  Simulation sim;
  sim.set({1024, 128, 0, 80});
  sim.set("heavy", {2, 256, {}});
  const Endpoint& quick = busy(sim, "quick", "a", 2000, {200, kMillisecond});
  const Endpoint& slow = busy(sim, "slow", "b", 2000, {200, 500 * kMillisecond});
  const Endpoint& heavy = busy(sim, "heavy", "c", 2000);
  sim.run(40 * kSecond);
  EXPECT_NEAR(ratio(slow, quick), 1, 0.1);
  EXPECT_NEAR(ratio(heavy, quick), 2, 0.1);
}

TEST(MaxRate, DoesNotPutAQuietTenantBehindARoundOfBusyOnes) {
  Simulation sim;
  sim.set({1024, 128, 0, 100});
  for (int n = 0; n < 300; ++n) busy(sim, name("t", n), name("h", n), 10);
  Endpoint& quiet = sim.add("quiet", "own");
  for (int step = 1; step <= 4; ++step) {
    sim.run(4 * kSecond);
    sim.post(quiet);
    sim.run(30 * kMillisecond);
    ASSERT_EQ(quiet.requests.size(), step);
  }
}

TEST(Demand, EndsWhenEverySubscriptionHasMoreThanItCanSendAndComesBack) {
  Simulation sim;
  const auto has_enough = [&] { return sim.scheduler().has_enough("t", sim.now); };
  EXPECT_FALSE(has_enough());
  Endpoint& paused = sim.add("t", "h", {.active = false, .rate = {}});
  busy(sim, "t", "h", 3000);
  sim.run(kSecond);
  EXPECT_TRUE(has_enough());
  EXPECT_TRUE(sim.scheduler().take_wanting_tenants().empty());

  paused.limits.active = true;
  sim.changed(paused);
  sim.run(0);
  EXPECT_FALSE(has_enough());
  EXPECT_EQ(sim.scheduler().take_wanting_tenants(), std::vector<std::string>{"t"});
  sim.unsubscribe(paused);
  EXPECT_TRUE(has_enough());
  sim.run(kMinute);
  EXPECT_EQ(sim.scheduler().take_wanting_tenants(), std::vector<std::string>{"t"});
}

TEST(Hanging, EndpointsHoldFewSlotsAndDelayNobody) {
  Simulation sim;
  for (int n = 0; n < 200; ++n) busy(sim, name("t", n % 20), name("h", n % 3), 40, kHang);
  Endpoint& stranger = sim.add("quiet", "h0");
  Endpoint& sibling = sim.add("t0", "own");
  for (Endpoint* endpoint : {&stranger, &sibling}) sim.post(*endpoint);
  sim.run(2 * kSecond);
  for (int step = 0; step < 100; ++step) {
    sim.run(sim.pick(kSecond / 10, 3 * kSecond));
    ASSERT_TRUE(is_served_at_once(sim, stranger));
    ASSERT_TRUE(is_served_at_once(sim, sibling));
    for (int n = 0; n < 200; ++n) ASSERT_LE(sim.endpoints[n].subscription->in_flight, 4);
  }
}

TEST(Hanging, MoreEndpointsThanSlotsLeaveRoomForAQuietTenant) {
  Simulation sim;
  sim.set({64, 128});
  for (int n = 0; n < 100; ++n) busy(sim, name("t", n % 5), name("h", n), 20, kHang);
  Endpoint& quiet = sim.add("quiet", "q");
  for (int step = 0; step < 50; ++step) {
    sim.run(sim.pick(kSecond / 10, 3 * kSecond));
    ASSERT_TRUE(is_served_at_once(sim, quiet));
  }
}

TEST(Hanging, LargePayloadsLeaveMemoryForOthers) {
  for (const std::int64_t bytes : {kMegabyte / 16, kMegabyte / 4, kMegabyte * 3 / 10}) {
    Simulation sim;
    sim.set({1024, 128, kMegabyte});
    for (int n = 0; n < 20; ++n) busy(sim, "hog", name("h", n), 20, kHang, {bytes});
    Endpoint& stranger = sim.add("quiet", "q");
    Endpoint& sibling = sim.add("hog", "q");
    for (int step = 0; step < 30; ++step) {
      sim.run(sim.pick(kSecond / 10, 3 * kSecond));
      ASSERT_TRUE(is_served_at_once(sim, stranger, {kMegabyte / 16}));
      ASSERT_TRUE(is_served_at_once(sim, sibling, {100}));
    }
  }
}

TEST(Hanging, OneTimeoutDoesNotShutAnEndpointOutOfABusyTenant) {
  Simulation sim;
  sim.set("t", {1, 32, {}});
  Endpoint& unlucky = busy(sim, "t", "u", 1, kHang);
  for (int n = 0; n < 40; ++n) vary(sim, busy(sim, "t", name("h", n), 100), kSecond);
  sim.run(11 * kSecond);
  unlucky.always({});
  sim.run(10 * kSecond);
  EXPECT_EQ(unlucky.delivered, 1);
}

TEST(Memory, ALargePayloadGetsThroughAStreamOfSmallOnes) {
  for (const char* tenant : {"t0", "other"}) {
    for (const std::int64_t bytes : {kMegabyte / 5, kMegabyte / 2, kMegabyte * 9 / 10, 4 * kMegabyte}) {
      SCOPED_TRACE(name(tenant, bytes));
      Simulation sim;
      sim.set({1024, 128, kMegabyte});
      for (int n = 0; n < 6; ++n) {
        vary(sim, busy(sim, name("t", n % 2), name("h", n), 300, kSlow, {20000}), kSlow.takes);
      }
      sim.run(kSecond);
      const Endpoint& large = busy(sim, tenant, "l", 2, kSlow, {bytes});
      const int before = sim.endpoints[0].delivered;
      sim.run(4 * kSecond);
      EXPECT_EQ(large.delivered, 2);
      EXPECT_GT(sim.endpoints[0].delivered, before + 20);
    }
  }
}

TEST(Memory, SmallPayloadsDoNotWaitForHugeOnes) {
  for (const std::int64_t bytes : {40 * kMegabyte, 60 * kMegabyte, 200 * kMegabyte}) {
    SCOPED_TRACE(bytes);
    Simulation sim;
    Endpoint& quiet = busy(sim, "quiet", "q", 1);
    sim.run(kSecond);
    for (int n = 0; n < 3; ++n) busy(sim, "huge", name("h", n), 2, {200, 900 * kMillisecond}, {bytes});
    for (int step = 0; step < 12; ++step) {
      sim.run(500 * kMillisecond);
      for (int n = 0; n < 3; ++n) ASSERT_TRUE(is_served_at_once(sim, quiet));
    }
    for (int n = 1; n <= 3; ++n) EXPECT_EQ(sim.endpoints[n].delivered, 2);
  }
}

TEST(Memory, ALargeRetryGetsThroughItsOwnSmallFirstAttempts) {
  Simulation sim;
  sim.set({1024, 128, kMegabyte});
  Endpoint& endpoint = busy(sim, "t", "h", 3000, kSlow, {20000});
  const Micros large = sim.post(endpoint, 1, {.bytes = kMegabyte * 2 / 3, .lane = Lane::kRetry});
  sim.run(3 * kSecond);
  EXPECT_FALSE(sim.queue.rows(endpoint.id).contains(large));
  EXPECT_GT(endpoint.delivered, 100);
}

TEST(Order, AStuckKeyHoldsOnlyItself) {
  Simulation sim;
  Endpoint& endpoint = sim.add("t", "h", {.ordered = true, .rate = {}});
  endpoint.answer = [](const Delivery& delivery) { return Reply{delivery.order_key == 0 ? 500 : 200}; };
  sim.post(endpoint, 1000, {.key = 0});
  for (int n = 0; n < 500; ++n) sim.post(endpoint, 1, {.key = 1 + n % 10});
  sim.run(3 * kSecond);
  EXPECT_EQ(endpoint.delivered, 500);
  EXPECT_LT(sim.queue.reads, 4 * 1500);

  sim.run(4 * kHour);
  EXPECT_EQ(endpoint.dead.size(), 1U);
  endpoint.always({});
  sim.run(2 * kHour);
  EXPECT_EQ(endpoint.delivered, 1499);
}

TEST(Order, BusyKeysDoNotOvertakeAnOlderEventForEver) {
  Simulation sim;
  Endpoint& endpoint = sim.add("t", "h", {.ordered = true, .max_concurrency = 2, .rate = {}});
  const auto rounds = [&](int count) {
    for (int n = 0; n < count * 20; ++n) sim.post(endpoint, 1, {.key = n % 20});
  };
  rounds(5);
  const Micros lone = sim.post(endpoint, 1, {.key = 99});
  rounds(100);
  sim.run(2 * kSecond);
  EXPECT_FALSE(sim.queue.rows(endpoint.id).contains(lone));
}

TEST(Order, HoldsAmongRetriesOnceItIsSwitchedOn) {
  for (int seed = 0; seed < 8; ++seed) {
    Simulation sim(seed);
    Endpoint& endpoint = busy(sim, "t", "h", 5 + seed % 4, {500}, {.key = 1});
    sim.run(kSecond);
    endpoint.always({});
    endpoint.limits.active = false;
    endpoint.limits.ordered = true;
    sim.changed(endpoint);
    sim.run(kMinute);
    endpoint.limits.active = true;
    sim.changed(endpoint);
    sim.run(kSecond);
    EXPECT_EQ(endpoint.delivered, endpoint.posted);
  }
}

TEST(Rates, AreUsedToTheFullInEveryScope) {
  for (const Rate rate : {Rate{50, kSecond}, Rate{5, kMinute}, Rate{1, kHour}}) {
    Simulation sim;
    sim.set("limited", {1, 256, rate});
    sim.add("limited", "h");
    sim.add("free", "h", {.rate = rate});
    sim.add("free", "h", {.rate = rate, .rate_per_type = true});
    for (Endpoint& endpoint : sim.endpoints) sim.post(endpoint, static_cast<int>(40 * rate.limit));
    sim.run(30 * rate.period);
    for (const Endpoint& endpoint : sim.endpoints) {
      EXPECT_GE(endpoint.delivered, 27 * rate.limit) << endpoint.id;
      EXPECT_TRUE(endpoint.dead.empty());
    }
  }
}

TEST(Rates, ARequestThatHasToConnectKeepsItsPlaceUntilItIsAnswered) {
  Simulation sim;
  Endpoint& endpoint = sim.add("t", "h", {.rate = {1, kSecond}});
  endpoint.always({200, 800 * kMillisecond});
  sim.post(endpoint, 3);
  sim.run(kMinute);
  const auto& sent = endpoint.requests;
  EXPECT_NEAR(sent[1].at - sent[0].at, 1800 * kMillisecond, 10 * kMillisecond);
  EXPECT_NEAR(sent[2].at - sent[1].at, 1250 * kMillisecond, 10 * kMillisecond);
}

TEST(Rates, ATenantsSubscriptionsShareItsLimit) {
  Simulation sim;
  sim.set("t", {1, 256, {3, kMinute}});
  for (int n = 0; n < 10; ++n) busy(sim, "t", "h", 100);
  sim.run(kHour);
  for (const Endpoint& endpoint : sim.endpoints) EXPECT_NEAR(endpoint.delivered, 18, 1);
}

TEST(Rates, OneTypeDoesNotHoldAnotherAndIsNotRewrittenAgainAndAgain) {
  Simulation sim;
  Endpoint& endpoint = sim.add("t", "h", {.rate = {10, kSecond}, .rate_per_type = true});
  sim.post(endpoint, 2000);
  sim.run(5 * kSecond);
  EXPECT_TRUE(is_served_at_once(sim, endpoint, {.type = "b"}));
  sim.run(kMinute);
  sim.retry_now(endpoint);
  sim.run(3 * kMinute);
  EXPECT_EQ(endpoint.delivered, 2001);
  EXPECT_LT(sim.queue.writes, 8 * 2000);
}

TEST(Rates, ADiscardedBacklogOfATypeDelaysNothing) {
  Simulation sim;
  Endpoint& endpoint = sim.add("t", "h", {.rate = {1, kMinute}, .rate_per_type = true});
  sim.post(endpoint, 100);
  sim.run(kSecond);
  sim.discard(endpoint);
  sim.run(2 * kMinute);
  EXPECT_TRUE(is_served_at_once(sim, endpoint));
}

TEST(Outage, OfTwoDaysEndsWithTheBacklogDelivered) {
  for (const Reply failure : {Reply{503}, kHang, Reply{429}}) {
    Simulation sim;
    Endpoint& endpoint = sim.add("t", "h");
    endpoint.always(failure);
    sim.every(kMinute, 2 * kDay, [&] { sim.post(endpoint); });
    sim.run(2 * kDay);
    const auto probes = std::ranges::find_if(endpoint.requests, &Endpoint::Request::probe);
    EXPECT_LT(endpoint.requests.size(), 700U);
    for (auto probe = probes + 1; probe != endpoint.requests.end(); ++probe) {
      ASSERT_TRUE(probe->probe);
      ASSERT_LE(probe->at - probe[-1].at, 5 * kMinute);
    }

    endpoint.always(kSlow);
    while (endpoint.delivered == 0 && !HasFailure()) sim.run(kSlow.takes);
    EXPECT_LE(endpoint.subscription->in_flight, 2);
    sim.run(3 * kSecond);
    EXPECT_EQ(endpoint.subscription->in_flight, 32);
    sim.run(kMinute);
    EXPECT_EQ(endpoint.delivered, 2 * 24 * 60);
  }
}

TEST(Outage, OfFiveDaysDisablesAndThenCostsNothing) {
  Simulation sim;
  const Endpoint& endpoint = busy(sim, "t", "h", 50, {500});
  sim.every(kDay, 5 * kDay, [&] { sim.restart(); });
  sim.run(5 * kDay - kSecond);
  EXPECT_EQ(endpoint.subscription->health.disabled_reason, "");
  sim.run(6 * kMinute);
  EXPECT_EQ(endpoint.subscription->health.disabled_reason, "failing");
  EXPECT_EQ(sim.pending(endpoint), 50U);
  EXPECT_EQ(sim.scheduler().next_wakeup(), kNever);
  EXPECT_EQ(sim.scheduler().bytes(), 0);
}

TEST(Replay, OfADeliveryInFlightIsSentThoughTheSenderDies) {
  Simulation sim;
  Endpoint& endpoint = busy(sim, "t", "h", 1);
  sim.run(kMillisecond);
  sim.expire(endpoint);
  sim.replay(endpoint);
  sim.lost_per_thousand = 1000;
  sim.run(kSlow.takes);
  sim.lost_per_thousand = 0;
  sim.run(kSecond);
  EXPECT_EQ(endpoint.delivered, 1);
}

}  // namespace
}  // namespace webhooks
