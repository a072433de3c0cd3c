#include "core/scheduling/rate_window.h"

#include <gtest/gtest.h>

namespace webhooks {
namespace {

constexpr Rate kRate{10, kSecond};
constexpr Micros kRounding = kSecond / 128;

TEST(RateWindow, AllowsNoSecondBurstAtTheEdgeOfAPeriod) {
  RateWindow window;
  const Micros sent = 990 * kMillisecond;
  window.take(kRate, sent, 9);
  EXPECT_EQ(window.opens_at(kRate, sent), sent);
  window.take(kRate, sent);
  EXPECT_NEAR(window.opens_at(kRate, kSecond), sent + kRate.transit() + kSecond + kRounding / 2,
              kRounding / 2);
}

TEST(RateWindow, AnAnswerShowsThatItsRequestHasArrived) {
  RateWindow window;
  window.take(kRate, 0, 10);
  window.take_result(kRate, 0, kMillisecond);
  const Micros opens = window.opens_at(kRate, kMillisecond);
  EXPECT_EQ(opens, kSecond + kRounding);
  window.take(kRate, opens);
  EXPECT_GT(window.opens_at(kRate, opens), kSecond + kRate.transit());
}

TEST(RateWindow, ALowerLimitCountsWhatWasSentBefore) {
  RateWindow window;
  for (Micros sent = 0; sent < kSecond; sent += kSecond / 10) window.take(kRate, sent);
  EXPECT_GT(window.opens_at({2, kSecond}, kSecond), 1800 * kMillisecond + kRate.transit());
}

TEST(RateWindow, IsIdleOnlyOnceItHoldsNothing) {
  RateWindow window;
  window.take(kRate, 0);
  EXPECT_FALSE(window.idle(kSecond));
  EXPECT_TRUE(window.idle(2 * kSecond));
}

}  // namespace
}  // namespace webhooks
