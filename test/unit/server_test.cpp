#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "server/limits.h"
#include "server/request.h"

namespace webhooks::server {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

TEST(ServerRequest, DecodesItsTarget) {
  Request request;
  ASSERT_TRUE(request.set_target("//api/a%2Fb+c/?x=1+2%26&flag&y=a=b"));
  EXPECT_THAT(request.path, ElementsAre("api", "a/b+c"));
  EXPECT_THAT(request.query, ElementsAre("x", "1 2&", "flag", "", "y", "a=b"));
  for (const char* target : {"", "api", "/%", "/%4", "/%zz", "/?a=%-1"})
    EXPECT_FALSE(Request().set_target(target)) << target;
}

TEST(ServerRequest, TakesATokenAsItIsPasted) {
  const auto token = [](std::string_view header) {
    Request request;
    request.set_authorization(header);
    return request.token;
  };
  EXPECT_EQ(token("bearer   abc "), token("Bearer abc"));
  EXPECT_NE(token("Bearer abd"), token("Bearer abc"));
  EXPECT_EQ(token("Basic abc"), "");
}

TEST(ServerRequest, SetsOnlyItsOwnPayloadApart) {
  const auto payload = [](const std::string& json) {
    Request request;
    EXPECT_TRUE(request.set_body(json));
    return request.payload;
  };
  EXPECT_EQ(payload(R"({"a": {"payload": {"no": 1}}, "payload": {"b": "}\\"}, "c": {}})"), R"({"b": "}\\"})");
  EXPECT_EQ(payload(R"({"a": "payload", "b": {}})"), "");
  EXPECT_EQ(payload(R"(["payload", {}])"), "");
  EXPECT_EQ(payload(R"({"payload": {"cut": ")"), "");
}

TEST(ServerRequest, LimitsNestingOutsideStrings) {
  EXPECT_TRUE(Request().set_body(std::string(kMaxNesting, '[')));
  EXPECT_FALSE(Request().set_body(std::string(kMaxNesting + 1, '[')));
  EXPECT_TRUE(Request().set_body('"' + std::string(kMaxNesting + 1, '[') + '"'));
}

// To skip the blanks again for each member would take hours.
TEST(ServerRequest, ReadsLeadingBlanksOnce) {
  std::string json = std::string(2'000'000, ' ') + R"({"payload")";
  for (int i = 0; i < 1'000'000; ++i) json += "{}";
  EXPECT_TRUE(Request().set_body(json));
}

TEST(ServerLimits, ARateAllowsFiveSecondsAtOnce) {
  const Clock::time_point start;
  RateLimit limit(10, start);
  const auto taken = [&](Clock::duration after) {
    int count = 0;
    while (limit.take(start + after)) ++count;
    return count;
  };
  EXPECT_EQ(taken(0s), 50);
  EXPECT_EQ(taken(500ms), 5);
  EXPECT_EQ(taken(1h), 50);
}

TEST(ServerLimits, WaitersAreServedInOrderAndByName) {
  Semaphores semaphores(3);
  std::vector<int> served;
  std::map<int, Permit> held;
  const auto acquire = [&](int number, const std::string& name, std::size_t amount) {
    semaphores.acquire(name, amount, [&, number](Permit permit) {
      served.push_back(number);
      if (number != 3) held[number] = std::move(permit);
    });
  };
  acquire(1, "a", 2);
  acquire(2, "a", 99);
  acquire(3, "a", 1);
  acquire(4, "a", 3);
  acquire(5, "b", 3);
  EXPECT_THAT(served, ElementsAre(1, 5));
  held[1].reset();
  EXPECT_TRUE(semaphores.is_exhausted("a"));
  held[2].reset();
  EXPECT_THAT(served, ElementsAre(1, 5, 2, 3, 4));
}

}  // namespace
}  // namespace webhooks::server
