// The policy `patient` at its real durations, and how the lists of statuses combine.

#include <gtest/gtest.h>

#include "simulation.h"

namespace webhooks {
namespace {

// As in sql/tables/policies.sql. test/sql/policies.sql fails if that row changes.
RetryRules patient() { return {30, 5 * kSecond, 4 * kHour, {410}, {3, 4, 5, 6, 7, 8, 9}, {2}, true}; }

Reply failing(Failure failure) { return {0, 20 * kMillisecond, 0, failure}; }

TEST(Patient, DeliversEverythingAfterABadDay) {
  const std::vector<std::pair<Reply, Micros>> outages{{{404}, 30 * kSecond},
                                                      {{401}, 30 * kSecond},
                                                      {failing(Failure::kConnect), 12 * kHour},
                                                      {failing(Failure::kTls), kDay},
                                                      {failing(Failure::kRefused), kMinute},
                                                      {{503}, 3 * kDay}};
  for (const auto& [reply, lasts] : outages) {
    // Fewer than ten deliveries use their attempts, and more open the breaker.
    for (const int events : {1, 9, 200}) {
      Simulation sim;
      Endpoint& endpoint = sim.add("tenant", "host");
      endpoint.rules = patient();
      endpoint.always(reply);
      sim.post(endpoint, events);
      sim.run(lasts);
      ASSERT_EQ(endpoint.delivered, 0);
      endpoint.always({});
      sim.run(4 * kHour + kMinute);
      EXPECT_EQ(endpoint.delivered, events) << reply.status << " for " << lasts / kSecond << " s";
      EXPECT_EQ(endpoint.subscription->health.disabled_reason, "");
    }
  }
}

TEST(Patient, RetriesForThreeToFourDaysWhateverTheJitter) {
  const RetryRules rules = patient();
  Micros least = 0;
  Micros most = 0;
  for (int attempt = 1; attempt < rules.max_attempts; ++attempt) {
    const Micros planned = planned_backoff(rules.base, rules.cap, attempt);
    least += planned * 8 / 10;
    most += std::min(planned * 12 / 10, rules.cap);
  }
  EXPECT_GE(least, 3 * kDay);
  EXPECT_LE(most, 4 * kDay);
}

Outcome outcome_of(int status, const RetryRules& rules, bool challenge = false) {
  Delivery delivery;
  if (challenge) delivery.lane = Lane::kTest;
  Result result;
  result.status = status;
  Health health;
  std::mt19937_64 random{1};
  return decide({delivery, result, false, false, challenge}, rules, health, kDay, random).outcome;
}

TEST(Patient, RetriesEveryAnswerButSuccessAndGone) {
  for (int status = 200; status < 1000; ++status) {
    const Outcome failure = status == 410 ? Outcome::kTerminal : Outcome::kRetry;
    EXPECT_EQ(outcome_of(status, patient()), status < 300 ? Outcome::kSucceeded : failure) << status;
  }
}

TEST(Statuses, DisableOnWinsThenAStatusOverAClassThenSuccess) {
  const RetryRules rules{8, kSecond, kHour, {404}, {404, 429, 202, 3, 5}, {404, 4, 3, 501}};
  EXPECT_EQ(outcome_of(404, rules), Outcome::kTerminal);
  EXPECT_EQ(outcome_of(429, rules), Outcome::kRetry);
  EXPECT_EQ(outcome_of(202, rules), Outcome::kRetry);
  EXPECT_EQ(outcome_of(500, rules), Outcome::kRetry);
  for (const int status : {200, 302, 409, 501})
    EXPECT_EQ(outcome_of(status, rules), Outcome::kSucceeded) << status;
}

TEST(Statuses, NamingA2xxLeavesTheOthersOutButNotForAChallenge) {
  const RetryRules rules{8, kSecond, kHour, {}, {}, {200, 409}};
  EXPECT_EQ(outcome_of(204, rules), Outcome::kTerminal);
  EXPECT_EQ(outcome_of(204, rules, true), Outcome::kSucceeded);
  EXPECT_EQ(outcome_of(409, rules, true), Outcome::kTerminal);
}

}  // namespace
}  // namespace webhooks
