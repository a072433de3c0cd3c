#include "core/signing/secret.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/encoding.h"
#include "core/refusal.h"

namespace webhooks {
namespace {

using enum Scheme;
using ::testing::HasSubstr;

std::string spelled(std::string prefix, std::string_view key) {
  append_base64(prefix, key);
  return prefix;
}

std::string refusal(Scheme scheme, std::string_view secret) {
  try {
    clean_secret(scheme, secret);
  } catch (const Refusal& refused) {
    return refused.what();
  }
  return "accepted";
}

TEST(Secret, SchemesAreReadAsTyped) {
  EXPECT_EQ(parse_scheme(" GitHub\n"), kGithub);
  EXPECT_THROW(parse_scheme("hmac"), Refusal);
}

TEST(Secret, NewOnesAreValidAndDiffer) {
  for (const Scheme scheme : {kStandard, kEd25519, kKeyed, kStripe, kGithub}) {
    EXPECT_EQ(parse_scheme(scheme_name(scheme)), scheme);
    const std::string secret = new_secret(scheme);
    EXPECT_EQ(clean_secret(scheme, " " + secret + "\r\n"), secret);
    EXPECT_GE(key_material(scheme, secret).size(), 32U);
    EXPECT_NE(new_secret(scheme), secret);
  }
}

TEST(Secret, EverySpellingGivesTheSameKey) {
  const std::string key =
      "\xFB\xEF\xBE\xFF\xFF\xFF"
      "0123456789";
  for (const char* secret :
       {"whsec_++++////MDEyMzQ1Njc4OQ==", "whsec_++++////MDEyMzQ1Njc4OQ", "++++////MDEyMzQ1Njc4OQ=="}) {
    EXPECT_EQ(key_material(kStandard, secret), key);
    EXPECT_EQ(key_material(kKeyed, secret), key);
    EXPECT_EQ(key_material(kStripe, secret), secret);
    EXPECT_EQ(key_material(kGithub, secret), secret);
  }
  EXPECT_EQ(key_material(kKeyed, "----____MDEyMzQ1Njc4OQ"), key);
  // Receivers' libraries would refuse these, or skip characters and get another key.
  for (const char* secret :
       {"whsec_----____MDEyMzQ1Njc4OQ", "whsec_++++////MDEy MzQ1Njc4OQ==", "whsec_++++////MD==MzQ1Njc4OQ==",
        "whsec_++++////MDEyMzQ1Njc4OQ===", "whsec_++++////MDEyMzQ1Njc4OQAAA"}) {
    EXPECT_THAT(refusal(kStandard, secret), HasSubstr("base64")) << secret;
  }
}

TEST(Secret, HoldsFrom16To256Bytes) {
  for (const std::size_t size : {0, 15, 16, 256, 257, 1'000'000}) {
    const std::string key(size, 'k');
    const char* outcome = size == 16 || size == 256 ? "accepted" : "16 to 256 bytes";
    EXPECT_THAT(refusal(kStandard, spelled("whsec_", key)), HasSubstr(outcome)) << size;
    EXPECT_THAT(refusal(kKeyed, spelled("", key)), HasSubstr(outcome)) << size;
  }
}

TEST(Secret, ATextSecretMayBeShort) {
  for (const Scheme scheme : {kGithub, kStripe}) {
    for (const std::size_t size : {0, 1, 8, 256, 257, 1'000'000}) {
      const char* outcome = size > 0 && size <= 256 ? "accepted" : "1 to 256 bytes";
      EXPECT_THAT(refusal(scheme, std::string(size, 'k')), HasSubstr(outcome)) << size;
    }
  }
  EXPECT_THAT(refusal(kStripe, "0123456789\n0123456789"), HasSubstr("control character"));
}

TEST(Secret, InvisibleCharactersAreTrimmedAtTheEndsAndRefusedInside) {
  for (const Scheme scheme : {kStandard, kEd25519, kKeyed, kStripe, kGithub}) {
    const std::string secret = new_secret(scheme);
    for (const std::string blank : {"\u00a0", "\u00ad", "\u0085", "\u2009", "\u200b", "\u200e", "\u2028",
                                    "\u202f", "\u2060", "\u3000", "\ufe0f", "\ufeff", "\U000e0001"}) {
      EXPECT_EQ(
          clean_secret(
              scheme, std::string(blank).append(" ").append(secret).append(blank).append("\n").append(blank)),
          secret);
      EXPECT_THAT(refusal(scheme, std::string(secret).insert(9, blank)), HasSubstr("invisible"));
    }
  }
  EXPECT_EQ(clean_secret(kGithub, "\u00a1voil\u00e0 \u20ac\u00e0"), "\u00a1voil\u00e0 \u20ac\u00e0");
}

TEST(Secret, AStoredOneSignsWithItsInvisibleCharacters) {
  for (const char* stored :
       {"0123456789abcdef\u00a0", "\ufeff0123456789\u200babcdef", "v1,whsec_0123456789"}) {
    EXPECT_EQ(key_material(kGithub, stored), stored);
    EXPECT_EQ(key_material(kStripe, stored), stored);
  }
}

TEST(Secret, AVersionInFrontIsDropped) {
  const std::string shared = new_secret(kStandard);
  const std::string pair = new_secret(kEd25519);
  EXPECT_EQ(clean_secret(kStandard, " v1," + shared), shared);
  EXPECT_EQ(clean_secret(kKeyed, "v1, " + shared), shared);
  EXPECT_EQ(clean_secret(kEd25519, "v1a," + pair), pair);
  EXPECT_THAT(refusal(kStandard, spelled("v1,", std::string(32, 's'))),
              HasSubstr("\"v1,\" looks like a signature"));
}

TEST(Secret, Ed25519TakesASeedOrAPair) {
  const std::string seed(32, 's');
  const std::string shown = public_key(spelled("whsk_", seed));
  EXPECT_EQ(shown, "whpk_/sFChnP2r+iSZLOAc0SuiyadElpQOFUgJofbWnEoV58=");
  const std::string pair = seed + decode_base64(shown.substr(5)).value_or("");
  EXPECT_EQ(key_material(kEd25519, spelled("whsk_", pair)), seed);
  EXPECT_THAT(refusal(kEd25519, spelled("whsk_", seed + seed)), HasSubstr("its own public key"));
  EXPECT_THAT(refusal(kEd25519, spelled("whsk_", seed + "x")), HasSubstr("32 or 64 bytes, not 33"));
  EXPECT_THAT(refusal(kEd25519, shown), HasSubstr("must start with whsk_"));
  EXPECT_THAT(refusal(kStandard, spelled("whsk_", seed)), HasSubstr("is an ed25519 key"));
}

}  // namespace
}  // namespace webhooks
