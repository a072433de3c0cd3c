#include "core/excerpt.h"

#include <gtest/gtest.h>

#include <random>

namespace webhooks {
namespace {

using namespace std::string_literals;

TEST(Excerpt, KeepsText) {
  const std::string text = "{\"a\":\t\"caf\u00e9 \u20ac \U0001f600\"}\r\n";
  EXPECT_EQ(excerpt(text, 99), text);
}

TEST(Excerpt, NeverCutsACharacter) {
  EXPECT_EQ(excerpt("a\U0001f600", 4), "a");
  EXPECT_EQ(excerpt("a\U0001f600b", 5), "a\U0001f600");
  EXPECT_EQ(excerpt("a\xff", 3), "a");
  EXPECT_EQ(excerpt("a", 0), "");
}

TEST(Excerpt, ReplacesWhatIsNotText) {
  // Controls, a stray byte, a cut character, an overlong form, a surrogate, and beyond Unicode.
  for (const std::string& bad : {"\0"s, "\x1b"s, "\x7f"s, "\u009b"s, "\xe9"s, "\xe2\x82"s, "\xc0\xaf"s,
                                 "\xe0\x80\xaf"s, "\xed\xa0\x80"s, "\xf4\x90\x80\x80"s}) {
    std::string text = excerpt("<" + bad + ">", 99);
    ASSERT_GT(text.size(), 2U);
    while (text.substr(1).starts_with("\ufffd")) text.erase(1, 3);
    EXPECT_EQ(text, "<>");
  }
}

TEST(Excerpt, OfAnExcerptIsTheSame) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes(random() % 40, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    const std::string text = excerpt(bytes, 50);
    ASSERT_LE(text.size(), 50U);
    ASSERT_EQ(excerpt(text, 50), text);
  }
}

}  // namespace
}  // namespace webhooks
