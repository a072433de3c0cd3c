#include "core/messages.h"

#include <algorithm>
#include <concepts>
#include <cstring>
#include <utility>

#include "core/excerpt.h"
#include "core/oauth/protocol.h"

// A frame is a length, a tag and the message's fields. Both ends share a machine, and so a byte order.

namespace webhooks {
namespace {

using Length = std::uint32_t;

enum class Tag : std::uint8_t {
  kHello = 1,
  kConfigure,
  kCheck,
  kVerdict,
  kRequest,
  kResult,
  kRecall,
  kOutdated
};

constexpr std::size_t kUsualCapacity = std::size_t{128} << 10;
constexpr std::size_t kMaxShortText = 512;
constexpr std::size_t kMaxFrameFromSender = kMaxExcerptSize + kMaxLocationSize + kMaxShortText;
static_assert(kMaxTokenSize <= kMaxExcerptSize);
constexpr std::size_t kMaxFrameToSender = std::size_t{257} << 20;  // the largest payload, with its headers

// The layout of each message, written once for both directions.
template <class T, class Message>
concept Is = std::same_as<std::remove_const_t<T>, Message>;

void fields(auto& io, Is<Hello> auto& m) { io(m.version, m.confinement); }
void fields(auto& io, Is<EgressPolicy> auto& m) {
  io(m.name, m.allow_loopback, m.ports, m.networks, m.proxy, m.ca_pem, m.client_cert_pem, m.client_key_pem,
     m.allow_http);
}
void fields(auto& io, Is<Configure> auto& m) {
  io(m.dns_servers, m.max_concurrency, m.policies, m.excerpt_size, m.reloaded_at);
}
void fields(auto& io, Is<Check> auto& m) { io(m.url, m.profile, m.allowed_networks, m.resolve); }
void fields(auto& io, Is<Verdict> auto& m) { io(m.allowed, m.url, m.origin, m.reason, m.hint, m.unresolved); }
void fields(auto& io, Is<Request> auto& m) {
  io(m.id, m.timeout_ms, m.url, m.profile, m.allowed_networks, m.headers, m.body, m.train, m.for_token,
     m.fresh);
}
void fields(auto& /*io*/, Is<Recall> auto& /*m*/) {}
void fields(auto& /*io*/, Is<Outdated> auto& /*m*/) {}
void fields(auto& io, Is<Result> auto& m) {
  io(m.id, m.failure, m.status, m.duration_us, m.retry_after_s, m.tls_minor, m.remote_ip, m.cert_sha256,
     m.detail, m.location, m.response, m.token, m.token_lifetime_s);
}

// Types for which every bit pattern is a value.
template <class T>
concept Plain = std::has_unique_object_representations_v<T> && !std::same_as<T, bool> &&
                !std::same_as<T, std::string_view>;

void require(bool condition, const char* complaint) {
  if (!condition) throw ProtocolError(complaint);
}

class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}
  void operator()(const auto&... values) { (put(values), ...); }

 private:
  void put(const Plain auto& value) { out_.append(reinterpret_cast<const char*>(&value), sizeof value); }
  void put(bool value) { out_.push_back(value ? 1 : 0); }
  void put(const EgressPolicy& policy) { fields(*this, policy); }
  void put(std::string_view text) {
    put(static_cast<Length>(text.size()));
    out_.append(text);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class T>
  void put(const std::vector<T>& values) {
    put(static_cast<Length>(values.size()));
    for (const T& value : values) put(value);
  }

  std::string& out_;
};

class Reader {
 public:
  explicit Reader(std::string_view frame) : rest_(frame) {}
  void operator()(auto&... values) { (get(values), ...); }

  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }

  template <class Message>
  Message whole() {
    Message message;
    fields(*this, message);
    require(rest_.empty(), "a message is longer than its fields");
    return message;
  }

 private:
  std::string_view take(std::size_t size) {
    require(size <= rest_.size(), "a message is cut short");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  void get(Plain auto& value) { std::memcpy(&value, take(sizeof value).data(), sizeof value); }
  void get(bool& value) {
    const auto byte = next<std::uint8_t>();
    require(byte <= 1, "a flag is out of range");
    value = byte == 1;
  }
  void get(EgressPolicy& policy) { fields(*this, policy); }
  void get(std::string_view& text) { text = take(next<Length>()); }
  void get(std::string& text) { text = next<std::string_view>(); }
  template <class T>
  void get(std::optional<T>& value) {
    if (next<bool>()) value = next<T>();
  }
  template <class T>
  void get(std::vector<T>& values) {
    for (auto count = next<Length>(); count > 0; --count) values.push_back(next<T>());
  }

  std::string_view rest_;
};

void append_frame(std::string& out, Tag tag, const auto& message) {
  const std::size_t start = out.size();
  Writer writer(out);
  writer(Length{0}, tag);
  fields(writer, message);
  const std::size_t size = out.size() - start - sizeof(Length);
  if (size > kMaxFrameToSender) {
    out.resize(start);
    throw ProtocolError("a message is too large");
  }
  const auto length = static_cast<Length>(size);
  std::memcpy(&out[start], &length, sizeof length);
}

void require_printable(std::string_view text, std::size_t limit = kMaxShortText) {
  require(text.size() <= limit, "a text is too long");
  require(std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; }),
          "a text is not printable ASCII");
}

Hello checked(Hello hello) {
  require_printable(hello.version);
  require_printable(hello.confinement);
  return hello;
}

Verdict checked(Verdict verdict) {
  require_printable(verdict.url, kMaxUrlSize);
  require_printable(verdict.origin);
  require_printable(verdict.reason);
  require_printable(verdict.hint);
  require(verdict.allowed ? !verdict.url.empty() && !verdict.origin.empty() : !verdict.reason.empty(),
          "a verdict is incomplete");
  return verdict;
}

Result checked(Result result) {
  require(result.failure <= Failure::kLocal, "a failure is out of range");
  require(
      result.failure == Failure::kNone ? result.status >= 100 && result.status <= 999 : result.status == 0,
      "a status is out of range");
  require(result.tls_minor == 0 || result.tls_minor == 2 || result.tls_minor == 3,
          "a TLS version is out of range");
  require(result.detail < Detail::kCount && result.detail != Detail::kTokenReplaced,
          "a detail is out of range");
  require(result.detail == Detail::kNone || failure_of(result.detail) == result.failure,
          "a detail does not belong to its failure");
  const bool redirected = result.detail == Detail::kRedirect;
  require(redirected ? is_redirect(result.status) : result.location.empty(), "a redirect is out of place");
  require_printable(result.location, kMaxLocationSize);
  require(result.location.empty() ||
              ((result.location.starts_with("https://") || result.location.starts_with("http://")) &&
               result.location.find_first_of("?# ") == std::string::npos),
          "a location is not a URL without a query");
  require(result.response.empty() ||
              (result.status >= 300 && excerpt(result.response, kMaxExcerptSize) == result.response),
          "a response is out of place, too long or not text");
  require(
      result.token.empty() || (result.status == 200 && is_valid_token(result.token) &&
                               result.token_lifetime_s > 0 && result.token_lifetime_s <= kMaxTokenLifetime),
      "a token is out of place or not valid");
  return result;
}

Request checked(const Request& request) {
  require(request.headers.empty() || request.headers.back() == '\0', "a header line has no end");
  return request;
}

}  // namespace

void encode(std::string& out, const Hello& message) { append_frame(out, Tag::kHello, message); }
void encode(std::string& out, const Configure& message) { append_frame(out, Tag::kConfigure, message); }
void encode(std::string& out, const Check& message) { append_frame(out, Tag::kCheck, message); }
void encode(std::string& out, const Verdict& message) { append_frame(out, Tag::kVerdict, message); }
void encode(std::string& out, const Request& message) { append_frame(out, Tag::kRequest, message); }
void encode(std::string& out, const Recall& message) { append_frame(out, Tag::kRecall, message); }
void encode(std::string& out, const Result& message) { append_frame(out, Tag::kResult, message); }
void encode(std::string& out, const Outdated& message) { append_frame(out, Tag::kOutdated, message); }

std::span<char> Inbox::space() {
  const std::size_t held = end_ - begin_;
  std::size_t capacity = std::max(kUsualCapacity, awaited_);
  if (held >= capacity) capacity = 2 * held;  // the caller reads on without taking messages out
  if (capacity != capacity_) {
    auto fresh = std::make_unique_for_overwrite<char[]>(capacity);
    std::copy_n(buffer_.get() + begin_, held, fresh.get());
    buffer_ = std::move(fresh);
    capacity_ = capacity;
  } else if (begin_ > 0) {
    std::memmove(buffer_.get(), buffer_.get() + begin_, held);
  }
  begin_ = 0;
  end_ = held;
  return {buffer_.get() + end_, capacity_ - end_};
}

void Inbox::filled(std::size_t count) { end_ += count; }

std::unique_ptr<char[]> Inbox::take_large_buffer() {
  if (capacity_ <= kUsualCapacity || begin_ != end_) return nullptr;
  capacity_ = begin_ = end_ = 0;
  return std::move(buffer_);
}

std::optional<std::string_view> Inbox::next_frame(std::size_t limit) {
  const std::string_view held(buffer_.get() + begin_, end_ - begin_);
  if (held.size() < sizeof(Length)) return std::nullopt;
  const std::size_t length = Reader(held).next<Length>();
  require(length <= limit, "a message is too large");
  awaited_ = sizeof(Length) + length;
  if (held.size() < awaited_) return std::nullopt;
  begin_ += std::exchange(awaited_, 0);
  return held.substr(sizeof(Length), length);
}

std::optional<ToSender> Inbox::next_to_sender() {
  const auto frame = next_frame(kMaxFrameToSender);
  if (!frame) return std::nullopt;
  Reader reader(*frame);
  switch (reader.next<Tag>()) {
    case Tag::kHello:
      return checked(reader.whole<Hello>());
    case Tag::kConfigure:
      return reader.whole<Configure>();
    case Tag::kRecall:
      return reader.whole<Recall>();
    case Tag::kCheck:
      return reader.whole<Check>();
    case Tag::kRequest:
      return checked(reader.whole<Request>());
    default:
      throw ProtocolError("a message is of an unexpected kind");
  }
}

std::optional<FromSender> Inbox::next_from_sender() {
  const auto frame = next_frame(kMaxFrameFromSender);
  if (!frame) return std::nullopt;
  Reader reader(*frame);
  switch (reader.next<Tag>()) {
    case Tag::kHello:
      return checked(reader.whole<Hello>());
    case Tag::kVerdict:
      return checked(reader.whole<Verdict>());
    case Tag::kResult:
      return checked(reader.whole<Result>());
    case Tag::kOutdated:
      return reader.whole<Outdated>();
    default:
      throw ProtocolError("a message is of an unexpected kind");
  }
}

}  // namespace webhooks
