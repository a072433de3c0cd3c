#include "sender/sessions.h"

#include <gtest/gtest.h>

#include <vector>

namespace webhooks::sender {
namespace {

constexpr Micros kStart = 5 * kDay;
constexpr std::time_t kToday = 1'800'000'000;
constexpr std::time_t kNextYear = kToday + 365L * 86400;

// OpenSSL has no setter for a ticket, so this writes the session in its encoded form.
decltype(Session::state) session_with_ticket(std::size_t size) {
  using Bytes = std::vector<unsigned char>;
  const auto tagged = [](unsigned char tag, Bytes content) {
    const std::size_t length = content.size();
    content.insert(content.begin(),
                   {tag, 0x83, static_cast<unsigned char>(length >> 16),
                    static_cast<unsigned char>(length >> 8), static_cast<unsigned char>(length)});
    return content;
  };
  // Format 1, TLS 1.3, a cipher suite, an empty id and a secret; then the ticket, which is field 10.
  Bytes fields = tagged(0xaa, tagged(4, Bytes(size, 't')));
  fields.insert(fields.begin(), {2, 1, 1, 2, 2, 3, 4, 4, 2, 0x13, 1, 4, 0, 4, 1, 's'});
  const Bytes encoded = tagged(0x30, fields);
  const unsigned char* cursor = encoded.data();
  return decltype(Session::state)(allocated(d2i_SSL_SESSION(nullptr, &cursor, std::ssize(encoded))));
}

class SessionsTest : public testing::Test {
 protected:
  void keep(const std::string& key, Proof proof = {{}, kStart, kNextYear}, std::size_t ticket = 200) {
    cache.keep(key, session_with_ticket(ticket).get(), proof);
  }

  bool resumes(const std::string& key, Micros now = kStart, std::time_t wall_clock = kToday) {
    return cache.find(key, now, wall_clock).has_value();
  }

  SessionCache cache;
};

TEST_F(SessionsTest, ASessionComesBackWithItsProofUnderItsKeyAlone) {
  keep("a", {{1, 2, 3}, kStart, kNextYear});
  const Session found = cache.find("a", kStart, kToday).value_or(Session{});
  EXPECT_EQ(found.proof.fingerprint[2], 3);
  EXPECT_FALSE(resumes("b"));
}

TEST_F(SessionsTest, RenewedTicketsEndInTimeForTheirConnectionsToEndWithinTheHour) {
  keep("a");
  Micros now = kStart;
  while (const auto session = cache.find("a", now, kToday)) {
    keep("a", session->proof);
    now += kMinute;
    ASSERT_LT(now, kStart + kDay);
  }
  EXPECT_EQ(now + kConnectionLifetime, kStart + kHour);
  keep("a", {{}, now, kNextYear});
  EXPECT_TRUE(resumes("a", now));
}

TEST_F(SessionsTest, ASessionEndsWithItsChain) {
  keep("a", {{}, kStart, kToday + 60});
  EXPECT_TRUE(resumes("a", kStart, kToday + 59));
  EXPECT_FALSE(resumes("a", kStart, kToday + 60));
}

TEST_F(SessionsTest, ATicketThatArrivesAfterAReloadNeedsAProofFromAfterIt) {
  keep("a");
  cache.end_all(kStart + 1);
  EXPECT_FALSE(resumes("a"));
  keep("a");
  EXPECT_FALSE(resumes("a"));
  keep("a", {{}, kStart + 2, kNextYear});
  EXPECT_TRUE(resumes("a"));
}

TEST_F(SessionsTest, ASuspendedKeyKeepsNothingUntilItsSessionWouldHaveEnded) {
  keep("a");
  cache.suspend("a");
  for (const Micros now : {kStart + kSessionLifetime - 1, kStart + kSessionLifetime}) {
    EXPECT_FALSE(resumes("a", now));
    cache.forget_ended(now);
    keep("a", {{}, now, kNextYear});
  }
  EXPECT_TRUE(resumes("a", kStart + kSessionLifetime));
}

TEST_F(SessionsTest, AHugeTicketOrChainIsNotKept) {
  keep("ticket", {{}, kStart, kNextYear}, 65535);
  keep("chain", {{}, kStart, kNextYear, 100'000});
  EXPECT_FALSE(resumes("ticket"));
  EXPECT_FALSE(resumes("chain"));
}

TEST_F(SessionsTest, TheOldestMakeRoomWhateverTheSizeOfTickets) {
  constexpr int kHosts = 10'000;
  for (const std::size_t ticket : {30'000, 1}) {
    cache = {};
    for (int host = 0; host < kHosts; ++host)
      keep(std::to_string(host), {{}, kStart + host, kNextYear}, ticket);
    std::size_t kept = 0;
    for (int host = 0; host < kHosts; ++host) kept += resumes(std::to_string(host)) ? 1 : 0;
    EXPECT_LE(kept * (ticket + 1024), SessionCache::kMaxBytes);
    EXPECT_GT(kept * (ticket + 2048), SessionCache::kMaxBytes);
    EXPECT_FALSE(resumes("0"));
    EXPECT_TRUE(resumes(std::to_string(kHosts - 1)));
  }
}

TEST_F(SessionsTest, OneHostsTicketsPushOutNoOtherHosts) {
  keep("quiet", {{}, kStart - 1, kNextYear});
  for (int i = 0; i < 1000; ++i) keep("busy", {{}, kStart, kNextYear}, 30'000);
  EXPECT_TRUE(resumes("quiet"));
}

}  // namespace
}  // namespace webhooks::sender
