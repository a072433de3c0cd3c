#include "core/envelope.h"

#include <gtest/gtest.h>

#include <array>
#include <ctime>
#include <random>

namespace webhooks {
namespace {

TEST(Envelope, WrapsThePayloadUntouched) {
  const std::string payload = " {\"z\": 1.8e308,\n \"a\": \"\\u0000é\"} ";
  const Envelope envelope("evt_1", "invoice.paid", "2", 59 * kDay + kHour + 42, payload);
  EXPECT_EQ(
      envelope.body(true),
      R"({"id":"evt_1","type":"invoice.paid","version":"2","timestamp":"2000-02-29T01:00:00.000042Z","data":)" +
          payload + "}");
  EXPECT_EQ(envelope.body(false), payload);
}

TEST(Envelope, EscapesItsOwnFields) {
  const Envelope envelope("a\"b\\é", "t", "\n", -1, "1");
  EXPECT_EQ(
      envelope.body(true),
      R"({"id":"a\"b\\é","type":"t","version":"\u000a","timestamp":"1999-12-31T23:59:59.999999Z","data":1})");
}

TEST(Envelope, TellsTimeLikeTheCLibrary) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 10'000; ++i) {
    const auto instant = static_cast<Micros>(random() % (500 * kDay * 365));
    const std::time_t seconds = unix_seconds(instant);
    std::tm fields{};
    std::array<char, 32> expected{};
    std::strftime(expected.data(), expected.size(), "\"%FT%T.", gmtime_r(&seconds, &fields));
    ASSERT_NE(Envelope("i", "t", "1", instant, "1").body(true).find(expected.data()), std::string::npos)
        << instant;
  }
}

}  // namespace
}  // namespace webhooks
