#include "sender/retry_after.h"

#include <curl/curl.h>
#include <gtest/gtest.h>

namespace webhooks {
namespace {

std::uint32_t seconds(std::string_view value) {
  constexpr std::int64_t kNow = 1'700'000'000;  // Tuesday 14 November 2023, 22:13:20 UTC
  return retry_after_seconds(value, kNow,
                             [](const char* text) -> std::int64_t { return curl_getdate(text, nullptr); });
}

TEST(RetryAfter, Seconds) {
  EXPECT_EQ(seconds("120"), 120);
  EXPECT_EQ(seconds(" \t007\r\n"), 7);
  EXPECT_EQ(seconds("20990101"), 20990101);  // not a date
}

TEST(RetryAfter, FractionsRoundUp) {
  for (const char* value : {"8.0", "8.000", "8.", "7.001", " 7.5\r\n"}) EXPECT_EQ(seconds(value), 8) << value;
  EXPECT_EQ(seconds(".25"), 1);
  EXPECT_EQ(seconds("0.0"), 0);
}

TEST(RetryAfter, HugeValuesSaturate) {
  for (const char* value :
       {"4294967296", "9999999999", "99999999999999999999999999", "Fri, 31 Dec 9999 23:59:59 GMT"}) {
    EXPECT_EQ(seconds(value), UINT32_MAX) << value;
  }
}

TEST(RetryAfter, AllThreeFormsOfDate) {
  for (const char* value :
       {"Tue, 14 Nov 2023 22:15:00 GMT", "Tuesday, 14-Nov-23 22:15:00 GMT", "Tue Nov 14 22:15:00 2023"}) {
    EXPECT_EQ(seconds(value), 100) << value;
  }
}

TEST(RetryAfter, InvalidOrPastAsksForNothing) {
  for (const char* value :
       {"", " ", "0", "-3", "+3", ".", "1.2.3", "-0.5", "1e3", "0x10", "5 s", "5, 6", "soon", "-20990101",
        "12:00", "Tue, 14 Nov 2023 22:13:20 GMT", "Thu, 01 Jan 1970 00:00:00 GMT"}) {
    EXPECT_EQ(seconds(value), 0) << value;
  }
}

}  // namespace
}  // namespace webhooks
