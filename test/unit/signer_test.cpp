// The expected signatures come from Python's hmac and cryptography packages.

#include "core/signing/signer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "core/refusal.h"
#include "core/signing/crypto.h"

namespace webhooks {
namespace {

using enum Scheme;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Not;
using ::testing::ThrowsMessage;
using ::testing::UnorderedElementsAre;

constexpr Micros kNow = (1'800'000'000 - unix_seconds(0)) * kSecond;
constexpr const char* kKey = "c3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3M=";

struct Signed {
  std::vector<std::string> lines;
  std::string key_ids;
};

Signed sign(Signer&& signer, Micros now = kNow) {
  std::string headers;
  Signed result{{}, signer.sign(headers, {"dlv_1", "att_1", "invoice.paid", "2", R"({"id": 7})"}, now)};
  EXPECT_TRUE(headers.ends_with('\0'));
  std::istringstream stream(headers);
  for (std::string line; std::getline(stream, line, '\0');) result.lines.push_back(line);
  return result;
}

std::vector<std::string> lines(Scheme scheme, std::string_view prefix = "", std::string_view custom = "") {
  const std::string secret = (scheme == kEd25519 ? "whsk_" : "whsec_") + std::string(kKey);
  return sign(Signer(scheme, prefix, {{"key_1", secret}}, custom)).lines;
}

TEST(Signer, Standard) {
  EXPECT_THAT(lines(kStandard),
              UnorderedElementsAre("Content-Type: application/json", "User-Agent: webhooks/" WEBHOOKS_VERSION,
                                   "webhook-id: dlv_1", "webhook-timestamp: 1800000000",
                                   "webhook-signature: v1,RVTILPsatNx+fE/OHlmQ9+TRWCqM+zPH8XY6UOhVhWk=",
                                   "Webhook-Key-Id: key_1", "Webhook-Attempt-Id: att_1",
                                   "Event-Type: invoice.paid", "Event-Version: 2"));
  EXPECT_THAT(lines(kStandard, "svix"),
              IsSupersetOf({"svix-id: dlv_1", "svix-timestamp: 1800000000",
                            "svix-signature: v1,RVTILPsatNx+fE/OHlmQ9+TRWCqM+zPH8XY6UOhVhWk=",
                            "svix-Webhook-Id: dlv_1", "svix-Event-Type: invoice.paid"}));
}

TEST(Signer, Ed25519) {
  EXPECT_THAT(
      lines(kEd25519),
      Contains(
          "webhook-signature: "
          "v1a,elvqqMQcJiylCskJU1qMcsHN33+qDtUSbBb5fFAX158r6KSPMgp5iso9QFyZ+I/I+/w0rqJKAYh6WJKb6zniCA=="));
}

TEST(Signer, Keyed) {
  EXPECT_THAT(
      lines(kKeyed, "TNL"),
      UnorderedElementsAre(
          "Content-Type: application/json", "User-Agent: webhooks/" WEBHOOKS_VERSION, "TNL-Webhook-Id: dlv_1",
          "TNL-Webhook-Timestamp: 1800000000",
          "TNL-Webhook-Signature: v1=fc9bccc99d8650f1fee6f7e048975703ccaca03f0becfde391522ec2a05d3f36",
          "TNL-Webhook-Key-Id: key_1", "TNL-Webhook-Attempt-Id: att_1", "TNL-Event-Type: invoice.paid",
          "TNL-Event-Version: 2"));
}

TEST(Signer, StripeAndGithubKeepTheirHeaderUnderAPrefix) {
  EXPECT_THAT(
      lines(kStripe, "Acme"),
      IsSupersetOf({"Stripe-Signature: "
                    "t=1800000000,v1=111d0a1ff59960fd2b3c11451c24bec95a30342fa653ca8cb24ff520e6dcc420",
                    "Acme-Webhook-Id: dlv_1"}));
  EXPECT_THAT(
      lines(kGithub, "Acme"),
      IsSupersetOf(
          {"X-Hub-Signature-256: sha256=23a6c3465e4ff790e9267a8c811c9bdba59b52d24ffd23805037d3733e1d5441",
           "Acme-Webhook-Id: dlv_1"}));
}

TEST(Signer, OverlapEndsOnTime) {
  for (const Scheme scheme : {kStandard, kEd25519, kKeyed, kStripe, kGithub}) {
    const std::vector<SigningKey> keys = {
        {"c", new_secret(scheme)}, {"b", new_secret(scheme), kNow + kHour}, {"a", new_secret(scheme), kNow}};
    const auto at = [&](Micros now) { return sign(Signer(scheme, "", keys, ""), now); };
    const bool one = scheme == kKeyed || scheme == kGithub;
    EXPECT_EQ(at(kNow - 1).key_ids, one ? "a" : "c,b,a");
    EXPECT_EQ(at(kNow).key_ids, one ? "b" : "c,b");
    EXPECT_THAT(at(kNow).lines, Contains(one ? "Webhook-Key-Id: b" : "Webhook-Key-Id: c"));
    EXPECT_EQ(at(kNow + kHour).lines, sign(Signer(scheme, "", {keys[0]}, ""), kNow + kHour).lines);
  }
}

TEST(Signer, KeysThatShareAContextStayApart) {
  std::vector<MacKey> keys;
  std::vector<Digest> expected;
  for (int i = 0; i < 3000; ++i) expected.push_back(keys.emplace_back(std::to_string(i)).sign({"message"}));
  for (std::size_t i = 0; i < keys.size(); ++i) {
    ASSERT_EQ(keys[i].sign({"message"}), expected[i]);
    ASSERT_EQ(keys[i].sign({"mes", "", "sage"}), expected[i]);
    ASSERT_EQ(MacKey(std::to_string(i)).sign({"message"}), expected[i]);
  }
}

TEST(Signer, AddsCustomHeadersButNeverDoublesItsOwn) {
  const std::string custom = "Authorization: Bearer x\nACME-ID: 7\n";
  EXPECT_THAT(lines(kStandard, "", custom), IsSupersetOf({"Authorization: Bearer x", "ACME-ID: 7"}));
  EXPECT_THAT(lines(kStandard, "Acme", custom), Not(Contains("ACME-ID: 7")));
}

TEST(CustomHeader, RefusesWhatCouldChangeTheRequest) {
  const auto checking = [](const std::string& name, const std::string& value) {
    return [=] { check_custom_header(name, value); };
  };
  for (const char* name : {"Authorization", "X-Api-Key", "X-Tenant-Id", "api_key", "Prevent-Type"}) {
    EXPECT_NO_THROW(check_custom_header(name, std::string(8192, 'v'))) << name;
  }
  for (const char* name : {"HOST", "Content-Length", "Transfer-Encoding", "Proxy-Authorization", "Webhook-Id",
                           "webhook_signature", "TNL-Event-Type", "svix-id", "Stripe-Signature"}) {
    EXPECT_THAT(checking(name, "v"), ThrowsMessage<Refusal>(HasSubstr("reserved"))) << name;
  }
  for (const char* name : {"", "A B", "A:", "A\n", "é"}) {
    EXPECT_THAT(checking(name, "v"), ThrowsMessage<Refusal>(HasSubstr("token"))) << name;
  }
  for (const char* value : {"v\n", "v\r\nHost: x", "\x7f"}) {
    EXPECT_THAT(checking("A", value), ThrowsMessage<Refusal>(HasSubstr("control character")));
  }
  EXPECT_THAT(checking("A", " "), ThrowsMessage<Refusal>(HasSubstr("1 to 8192")));
  EXPECT_THAT(checking("A", std::string(8193, 'v')), ThrowsMessage<Refusal>(HasSubstr("1 to 8192")));
}

}  // namespace
}  // namespace webhooks
