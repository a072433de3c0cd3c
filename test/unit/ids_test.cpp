#include "core/ids.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <set>

namespace webhooks {
namespace {

constexpr Micros kNow = 9862 * kDay;

TEST(Ids, DifferWithinOneMicrosecond) {
  std::set<std::string> ids;
  for (int i = 0; i < 10'000; ++i) ids.insert(new_id("evt_", kNow));
  EXPECT_EQ(ids.size(), 10'000U);
  EXPECT_THAT(*ids.begin(), ::testing::MatchesRegex("evt_[A-Za-z0-9]{24}"));
}

TEST(Ids, SortByTime) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 10'000; ++i) {
    const auto time = static_cast<Micros>(random() >> (5 + i % 58));
    ASSERT_LT(new_id("", time), new_id("", time + 1)) << time;
    ASSERT_LT(delivery_id(time, "t", "e", "s"), delivery_id(time + 1, "t", "e", "s")) << time;
  }
  EXPECT_LT(new_id("", kLongAgo), new_id("", kNow));
  EXPECT_LT(new_id("", kNow), new_id("", kNever));
}

TEST(Ids, KeyOfGeneratedIdIsItsTime) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 10'000; ++i) {
    const Micros time = kNow + static_cast<Micros>(random() >> (12 + i % 50));
    ASSERT_EQ(id_key(new_id("evt_", time)), time_key(time)) << time;
    ASSERT_LT(time_key(time), time_key(time + 1)) << time;
  }
  for (const char* other :
       {"order-1", "evt_1", "evt_000000000000000000000123", "evt_1NG8Du2eZvKYlo2CUI79vXWy"})
    EXPECT_EQ(id_key(other), other);
}

// An index holds these, so no release may compute them another way.
TEST(Ids, KeyAndDigestAreStable) {
  EXPECT_EQ(time_key(0x01020304050607), "\1\2\3\4\5\6\7");
  EXPECT_EQ(id_digest("evt_1", "acme"), -2563428851008395493);
}

// Receivers drop repeats by this id, so no release may compute it another way.
TEST(Ids, DeliveryIdIsStable) {
  EXPECT_EQ(delivery_id(kNow, "acme", "evt_1", "sub_1"), "dlv_03txHyLfwOKkRw3aaQ0D9V8T");
}

TEST(Ids, DeliveryIdKeepsItsFieldsApart) {
  const std::string text = "0000010000011";
  std::set<std::string> ids;
  for (std::size_t i = 0; i <= text.size(); ++i) {
    for (std::size_t j = i; j <= text.size(); ++j) {
      EXPECT_TRUE(
          ids.insert(delivery_id(kNow, text.substr(0, i), text.substr(i, j - i), text.substr(j))).second);
    }
  }
}

}  // namespace
}  // namespace webhooks
