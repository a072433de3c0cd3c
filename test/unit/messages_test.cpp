#include "core/messages.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>

namespace webhooks {
namespace {

using namespace std::string_literals;

std::string frame(const auto& message) {
  std::string bytes;
  encode(bytes, message);
  return bytes;
}

// Does what one read would, and takes those bytes off the stream.
void feed(Inbox& inbox, std::string_view& stream, std::size_t most = SIZE_MAX) {
  const auto space = inbox.space();
  const std::size_t count = stream.copy(space.data(), std::min(most, space.size()));
  inbox.filled(count);
  stream.remove_prefix(count);
}

std::optional<FromSender> from_sender(std::string_view bytes) {
  Inbox inbox;
  feed(inbox, bytes);
  return inbox.next_from_sender();
}

Result answered() { return {7, Failure::kNone, 204, 1500, 30, 3, {{1, 2, 3}}, {{4, 5, 6}}}; }
Verdict allowed() { return {true, "https://a.example/", "https://a.example:443", "", "", false}; }

TEST(Messages, ReachTheSenderHoweverTheStreamIsCut) {
  const Configure settings{
      "127.0.0.1:53", 9, {{}, {"p", true, {443, 8443}, "::/0", "proxy", "ca", "cert", "key", true}}, 512, 7};
  const std::string headers = "A: b\0"s;
  const std::string body = "{\0\xff}"s;
  const std::string sent = frame(Hello{"1.2", ""}) + frame(settings) +
                           frame(Check{"\xc3\xbc", "p", "::1", true}) +
                           frame(Request{1, 2, "url", "p", "::1", headers, body});
  for (std::size_t step = 1; step <= sent.size(); ++step) {
    Inbox inbox;
    std::string received;
    for (std::string_view stream = sent; !stream.empty();) {
      feed(inbox, stream, step);
      while (const auto message = inbox.next_to_sender()) {
        if (const auto* got = std::get_if<Configure>(&*message)) {
          EXPECT_EQ(*got, settings);
        }
        std::visit([&](const auto& content) { encode(received, content); }, *message);
      }
    }
    ASSERT_EQ(received, sent) << step;
  }
}

TEST(Messages, AResultKeepsEveryField) {
  const auto result = std::get<Result>(from_sender(frame(answered())).value());
  EXPECT_EQ(std::tuple(result.id, result.status, result.duration_us, result.retry_after_s, result.tls_minor),
            std::tuple(7U, 204, 1500U, 30U, 3));
  EXPECT_EQ(result.remote_ip, answered().remote_ip);
  EXPECT_EQ(result.cert_sha256, answered().cert_sha256);
}

TEST(Messages, AResultOutOfRangeIsRejected) {
  const std::function<void(Result&)> faults[] = {
      [](Result& r) { r.status = 0; },
      [](Result& r) { r.status = 99; },
      [](Result& r) { r.status = 1000; },
      [](Result& r) { r.failure = Failure::kDns; },
      [](Result& r) { r.status = 0, r.failure = Failure::kSenderCrash; },
      [](Result& r) { r.status = 0, r.failure = Failure{200}; },
      [](Result& r) { r.detail = Detail::kTokenReplaced; },
      [](Result& r) { r.status = 200, r.token = "a"; },
      [](Result& r) { r.status = 200, r.token = "a\r\nHost: b", r.token_lifetime_s = 1; },
      [](Result& r) { r.tls_minor = 1; }};
  for (const auto& spoil : faults) {
    Result result = answered();
    spoil(result);
    EXPECT_THROW(from_sender(frame(result)), ProtocolError);
  }
}

Result redirected() {
  Result result = answered();
  result.status = 308;
  result.detail = Detail::kRedirect;
  result.location = "https://" + std::string(kMaxLocationSize - 8, 'a');
  result.response = "caf\u00e9\r\n" + std::string(kMaxExcerptSize - 7, 'a');
  return result;
}

TEST(Messages, ADetailALocationAndAResponseAreChecked) {
  const auto largest = std::get<Result>(from_sender(frame(redirected())).value());
  EXPECT_EQ(std::tie(largest.detail, largest.location, largest.response),
            std::tuple(Detail::kRedirect, redirected().location, redirected().response));

  const std::function<void(Result&)> faults[] = {
      [](Result& r) { r.detail = Detail::kCount; },
      [](Result& r) { r.location = "", r.detail = Detail::kOldTls; },
      [](Result& r) { r.detail = Detail::kNone; },
      [](Result& r) { r.status = 500; },
      [](Result& r) { r.location += 'a'; },
      [](Result& r) { r.location = "https://a.example/?token"; },
      [](Result& r) { r.location = "https://a.example/\n"; },
      [](Result& r) { r.location = "javascript:a"; },
      [](Result& r) { r.response += 'a'; },
      [](Result& r) { r.response = "\xff"; },
      [](Result& r) { r.response = "a\0"s; },
      [](Result& r) { r = answered(), r.response = "the body of a success"; }};
  for (const auto& spoil : faults) {
    Result result = redirected();
    spoil(result);
    EXPECT_THROW(from_sender(frame(result)), ProtocolError) << &spoil - faults;
  }
}

TEST(Messages, AVerdictIsBoundedPrintableAndComplete) {
  Verdict longest = allowed();
  longest.url.resize(kMaxUrlSize, 'x');
  EXPECT_EQ(std::get<Verdict>(from_sender(frame(longest)).value()).url, longest.url);

  const std::function<void(Verdict&)> faults[] = {[](Verdict& v) { v.url.resize(kMaxUrlSize + 1, 'x'); },
                                                  [](Verdict& v) { v.hint.resize(513, 'x'); },
                                                  [](Verdict& v) { v.reason = "two\nlines"; },
                                                  [](Verdict& v) { v.origin += "\xff"; },
                                                  [](Verdict& v) { v.url += '\0'; },
                                                  [](Verdict& v) { v.origin.clear(); },
                                                  [](Verdict& v) { v.allowed = false; }};
  for (const auto& spoil : faults) {
    Verdict verdict = allowed();
    spoil(verdict);
    EXPECT_THROW(from_sender(frame(verdict)), ProtocolError);
  }
}

TEST(Messages, ABadFrameIsRejectedWithoutWaitingForItsEnd) {
  EXPECT_THROW(from_sender(frame(Hello{std::string(40000, 'x'), ""}).substr(0, 4)), ProtocolError);
  EXPECT_THROW(from_sender("\0\0\0\0"s), ProtocolError);
  EXPECT_THROW(from_sender(frame(Check{})), ProtocolError);
}

TEST(Messages, ALargeBodyIsKeptWithoutACopyAndTheBufferShrinks) {
  const std::string body(3 << 20, 'b');
  const std::string sent = frame(Request{1, 2, "url", "", "", "", body}) + frame(Check{});
  std::string_view stream = sent;
  Inbox inbox;
  const std::size_t usual = inbox.space().size();
  std::optional<ToSender> message;
  while (!(message = inbox.next_to_sender())) feed(inbox, stream);

  const auto buffer = inbox.take_large_buffer();
  EXPECT_EQ(inbox.space().size(), usual);
  feed(inbox, stream);
  EXPECT_TRUE(std::holds_alternative<Check>(inbox.next_to_sender().value()));
  EXPECT_FALSE(inbox.take_large_buffer());
  ASSERT_TRUE(buffer);
  EXPECT_TRUE(std::get<Request>(*message).body == body);
}

}  // namespace
}  // namespace webhooks
