#include "core/signing/keyring.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/encoding.h"
#include "core/refusal.h"

namespace webhooks {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

std::string key_line(char fill, std::size_t size = 32) {
  std::string line;
  append_base64(line, std::string(size, fill));
  return line;
}

TEST(Keyring, OpensWhatItSealed) {
  const Keyring keyring = Keyring::parse(key_line('a'));
  for (const std::string& text : {std::string(), std::string("a\0b", 3), std::string(100'000, 'x')}) {
    EXPECT_EQ(keyring.open(keyring.seal(text, "owner"), "owner"), text);
  }
  EXPECT_NE(keyring.seal("secret", "owner"), keyring.seal("secret", "owner"));
  EXPECT_THAT(keyring.seal("secret", "owner"), Not(HasSubstr("secret")));
}

// Stored secrets must outlive upgrades. Python's cryptography package sealed this one.
TEST(Keyring, OpensTheStoredFormat) {
  const std::string sealed =
      decode_base64("ASfabCjOCbEgbm5ubm5ubm5ubm5uvIvyr3Y4kOTeFgx0SsIN/qOCG+AE").value_or("");
  EXPECT_EQ(Keyring::parse(key_line('a')).open(sealed, secret_context("sub_1", "key_1")), "hello");
}

TEST(Keyring, NoticesAnyChangeOrCut) {
  const Keyring keyring = Keyring::parse(key_line('a'));
  const std::string sealed = keyring.seal("secret", "owner");
  for (std::size_t i = 0; i < sealed.size(); ++i) {
    std::string changed = sealed;
    changed[i] ^= 1;
    EXPECT_FALSE(keyring.open(changed, "owner")) << i;
    EXPECT_FALSE(keyring.open(sealed.substr(0, i), "owner")) << i;
  }
}

TEST(Keyring, BindsAValueToItsOwner) {
  const Keyring keyring = Keyring::parse(key_line('a'));
  const std::string sealed = keyring.seal("secret", secret_context("ab", "c"));
  EXPECT_FALSE(keyring.open(sealed, secret_context("a", "bc")));
  EXPECT_FALSE(keyring.open(sealed, secret_context("ab", "d")));
  EXPECT_FALSE(keyring.open(sealed, headers_context("ab")));
}

TEST(Keyring, SealsWithTheFirstKeyAndOpensWithAll) {
  const Keyring before = Keyring::parse(key_line('a'));
  const Keyring during = Keyring::parse(key_line('b') + "\n" + key_line('a'));
  const Keyring after = Keyring::parse(key_line('b'));
  EXPECT_EQ(during.open(before.seal("old", ""), ""), "old");
  EXPECT_EQ(after.open(during.seal("new", ""), ""), "new");
  EXPECT_FALSE(after.open(before.seal("old", ""), ""));
  EXPECT_EQ(Keyring::key_id_of(during.seal("new", "")), after.first_key_id());
  EXPECT_NE(before.first_key_id(), after.first_key_id());
  EXPECT_EQ(Keyring::key_id_of("short"), "");
}

TEST(Keyring, ReadsFilesAsEditorsSaveThem) {
  const std::string a = key_line('a');
  const std::string b = key_line('b');
  const Keyring clean = Keyring::parse(a + "\n" + b + "\n");
  EXPECT_EQ(Keyring::parse(a + "\r\n" + b + "\r\n"), clean);
  EXPECT_EQ(Keyring::parse("\xEF\xBB\xBF" + a + "\n" + b), clean);
  EXPECT_EQ(Keyring::parse("# keys\n\n  " + a + "\t\n" + b + "  # retired\n\n"), clean);
  EXPECT_EQ(Keyring::parse(a.substr(0, 43) + "\n" + b), clean);
}

TEST(Keyring, NamesTheBadLineWithoutQuotingIt) {
  const auto parsing = [](const std::string& text) { return [text] { Keyring::parse(text); }; };
  EXPECT_THAT(parsing("# none\n"), ThrowsMessage<Refusal>("the keyring holds no key"));
  EXPECT_THAT(parsing(key_line('a') + "\n\nhunter2!"),
              ThrowsMessage<Refusal>("line 3 of the keyring is not base64"));
  EXPECT_THAT(parsing(key_line('a', 31)), ThrowsMessage<Refusal>(HasSubstr("31 bytes, not 32")));
  EXPECT_THAT(parsing(std::string(64, 'f')), ThrowsMessage<Refusal>(HasSubstr("48 bytes, not 32")));
}

}  // namespace
}  // namespace webhooks
