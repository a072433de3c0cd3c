#include "core/scheduling/health.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace webhooks {
namespace {

class Judge : public testing::Test {
 protected:
  Decision answer(int status, std::uint32_t retry_after_s = 0) {
    Result result;
    result.status = status;
    result.failure = status == 0 ? failure : Failure::kNone;
    result.retry_after_s = retry_after_s;
    return decide({delivery, result, probe, outdated}, rules, health, now, random);
  }

  HealthChange fail_others(int count) {
    HealthChange change = HealthChange::kNone;
    for (; count > 0; --count, ++delivery.event_at) change = answer(500).change;
    return change;
  }

  Delivery delivery;
  Failure failure = Failure::kTimeout;
  bool probe = false;
  bool outdated = false;
  RetryRules rules{8, 5 * kSecond, kHour, {404, 410}, {408, 425, 429, 5}, {2}};
  Health health;
  Micros now = kDay;
  std::mt19937_64 random{1};
};

TEST_F(Judge, EachDelayIsFourTimesTheLastWithJitterUpToTheCap) {
  for (int attempt = 1, seconds = 5; attempt <= 50; ++attempt, seconds = std::min(4 * seconds, 3600)) {
    std::vector<Micros> delays(200);
    for (Micros& delay : delays) delay = backoff(rules, attempt, random);
    const auto [least, most] = std::ranges::minmax(delays);
    EXPECT_GE(least, seconds * kSecond * 8 / 10);
    EXPECT_LE(most, std::min(seconds * kSecond * 12 / 10, kHour));
    EXPECT_GT(most - least, seconds * kSecond / 10);
  }
}

TEST_F(Judge, EveryStatusHasItsFate) {
  for (int status = 200; status < 1000; ++status) {
    health = {};
    const bool retried = status == 408 || status == 425 || status == 429 || (status >= 500 && status < 600);
    const Outcome outcome = status < 300 ? Outcome::kSucceeded
                            : retried    ? Outcome::kRetry
                                         : Outcome::kTerminal;
    EXPECT_EQ(answer(status).outcome, outcome) << status;
    EXPECT_EQ(health.disabled_reason, status == 404 ? "http_404" : status == 410 ? "http_410" : "");
  }
}

TEST_F(Judge, AFailureIsRetriedUnlessPolicyRefused) {
  for (const Failure kind : {Failure::kDns, Failure::kConnect, Failure::kTls, Failure::kTimeout}) {
    failure = kind;
    EXPECT_EQ(answer(0).outcome, Outcome::kRetry);
  }
  failure = Failure::kRefused;
  EXPECT_EQ(answer(0).outcome, Outcome::kTerminal);
  EXPECT_EQ(health.disabled_reason, "destination_refused");
}

TEST_F(Judge, TheLastAttemptEndsTheDelivery) {
  delivery.spent = 6;
  EXPECT_EQ(answer(500).outcome, Outcome::kRetry);
  delivery.spent = 7;
  EXPECT_EQ(answer(500).outcome, Outcome::kExhausted);
}

TEST_F(Judge, RetryAfterHoldsTheSubscriptionForAnHourAtMost) {
  EXPECT_EQ(answer(503, 600).due, now + 10 * kMinute);
  answer(503, 1);
  answer(200);
  EXPECT_EQ(health.held_until, now + 10 * kMinute);
  EXPECT_EQ(answer(429, UINT32_MAX).due, now + kHour);
  EXPECT_EQ(health.held_until, now + kHour);
}

TEST_F(Judge, ABare429HoldsItForASecond) {
  answer(429);
  EXPECT_EQ(health.held_until, now + kSecond);
}

TEST_F(Judge, TenDifferentDeliveriesInARowOpenTheBreaker) {
  for (int n = 0; n < 20; ++n) answer(500);
  fail_others(9);
  answer(200);
  fail_others(9);
  EXPECT_FALSE(health.breaker_open());
  EXPECT_EQ(fail_others(1), HealthChange::kBreakerOpened);
  EXPECT_EQ(fail_others(20), HealthChange::kNone);
}

TEST_F(Judge, ProbesUseNoAttemptAndBackOffUntilOneSucceeds) {
  fail_others(10);
  probe = true;
  delivery.spent = 7;
  for (Micros gap = 5 * kSecond; now < 2 * kDay; gap = std::min(2 * gap, 295 * kSecond)) {
    ASSERT_EQ(health.held_until, now + gap);
    now = health.held_until;
    ASSERT_EQ(answer(500).outcome, Outcome::kProbeFailed);
  }
  EXPECT_EQ(answer(200).change, HealthChange::kRecovered);
  EXPECT_FALSE(health.breaker_open());
  EXPECT_LE(health.held_until, now);
}

TEST_F(Judge, FiveDaysWithoutASuccessDisable) {
  answer(500);
  now += 4 * kDay;
  answer(200);
  answer(500);
  now += 5 * kDay - 1;
  EXPECT_EQ(answer(500).change, HealthChange::kNone);
  now += 1;
  EXPECT_EQ(answer(500).change, HealthChange::kDisabled);
  EXPECT_EQ(answer(500).change, HealthChange::kNone);
}

TEST_F(Judge, AnswersThatAreNotRetriedAlsoDisableAfterFiveDays) {
  for (const int status : {101, 301, 308, 405, 409, 413, 600}) {
    health = {};
    const Micros began = now;
    EXPECT_EQ(answer(status).change, HealthChange::kNoted);
    for (; now < began + 5 * kDay; now += kHour, ++delivery.event_at) {
      ASSERT_EQ(answer(status).outcome, Outcome::kTerminal);
      ASSERT_EQ(health.failing_since, began);
      ASSERT_FALSE(health.breaker_open());
    }
    EXPECT_EQ(answer(status).change, HealthChange::kDisabled);
    EXPECT_EQ(health.disabled_reason, "failing");
    answer(200);
    EXPECT_EQ(health.failing_since, kNever);
  }
}

TEST_F(Judge, TestsAndOutdatedAnswersLeaveHealthAlone) {
  outdated = true;
  EXPECT_EQ(answer(410).outcome, Outcome::kRetry);
  fail_others(20);
  outdated = false;
  delivery.lane = Lane::kTest;
  EXPECT_EQ(answer(410).outcome, Outcome::kTerminal);
  EXPECT_EQ(answer(503, 60).outcome, Outcome::kTerminal);
  EXPECT_EQ(health.disabled_reason, "");
  EXPECT_EQ(health.failing_since, kNever);
  EXPECT_EQ(health.held_until, kLongAgo);
}

}  // namespace
}  // namespace webhooks
