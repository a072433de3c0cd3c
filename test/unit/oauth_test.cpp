#include <gtest/gtest.h>

#include "core/oauth/protocol.h"
#include "core/oauth/token_cache.h"

namespace webhooks {
namespace {

TEST(TokenResponse, TakesWhatRealServersSend) {
  const std::pair<std::string, std::uint32_t> lifetimes[] = {{R"(,"expires_in":3599)", 3599},
                                                             {R"(,"expires_in":"3599")", 3599},
                                                             {R"(,"expires_in":59.9)", 59},
                                                             {R"(,"expires_in":1e12)", 86400},
                                                             {R"(,"expires_in":0.1)", 1},
                                                             {R"(,"expires_in":null)", 300},
                                                             {R"(,"expires_in":-1)", 300},
                                                             {R"(,"expires_in":"nan")", 300},
                                                             {R"(,"token_type":"BEARER")", 300},
                                                             {R"(,"a":{"access_token":"x"})", 300},
                                                             {R"(,"token_type":"BearerToken")", 300}};
  for (const auto& [more, lifetime] : lifetimes) {
    const TokenResponse response =
        read_token_response(200, "\ufeff {\"access_token\": \"a\\/b|\\u003d\"" + more + "}\r\n");
    EXPECT_EQ(std::pair(response.token, response.lifetime_s), std::pair(std::string("a/b|="), lifetime))
        << more;
  }
}

TEST(TokenResponse, RefusesWhatIsNoBearerToken) {
  for (const char* body :
       {"", "[]", "access_token=a", R"({"access_token":"a)", R"({"access_token":""})",
        R"({"access_token":1})", R"({"access_token":"a b"})", R"({"access_token":"a\u0000"})",
        R"({"access_token":"é"})", R"({"access_token":"a","token_type":"mac"})"}) {
    EXPECT_EQ(read_token_response(200, body).failure, Detail::kTokenMalformed) << body;
  }
}

TEST(TokenCache, RenewsEarlyAndOneAtATime) {
  TokenCache cache;
  ASSERT_TRUE(cache.begin_fetch(0));
  EXPECT_FALSE(cache.begin_fetch(0));
  EXPECT_EQ(cache.opens_at(0), kNever);
  const TokenPtr token = cache.fetched("a", kHour, 0);
  EXPECT_FALSE(cache.begin_fetch(55 * kMinute - 1));
  ASSERT_TRUE(cache.begin_fetch(55 * kMinute));
  EXPECT_EQ(cache.token(59 * kMinute), token);
  EXPECT_EQ(cache.token(kHour - 30 * kSecond), nullptr);
}

// Counts the token requests in an hour, with a delivery every 10 ms that `answer` deals with.
int fetches_in_an_hour(bool issues, auto answer) {
  TokenCache cache;
  int fetches = 0;
  for (Micros now = 0; now < kHour; now += 10 * kMillisecond) {
    if (cache.begin_fetch(now)) {
      ++fetches;
      if (issues) cache.fetched("a", kHour, now);
      if (!issues) cache.fetch_failed(now);
    }
    if (const TokenPtr token = cache.token(now)) answer(cache, token, now);
  }
  return fetches;
}

TEST(TokenCache, NothingCausesAStorm) {
  const auto refuse = [](TokenCache& cache, const TokenPtr& token, Micros now) {
    cache.refused(token, true, now);
  };
  EXPECT_NEAR(fetches_in_an_hour(false, refuse), 125, 2);
  EXPECT_NEAR(fetches_in_an_hour(true, refuse), 125, 2);
  const auto accept_once = [](TokenCache& cache, const TokenPtr& token, Micros now) {
    cache.accepted(token);
    cache.refused(token, false, now);
  };
  EXPECT_NEAR(fetches_in_an_hour(true, accept_once), 7200, 2);
}

}  // namespace
}  // namespace webhooks
