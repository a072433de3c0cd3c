#pragma once

// What the server and the sender program say to each other over their socket pair.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/failure.h"
#include "core/refusal.h"

namespace webhooks {

// The descriptor at which the sender finds its end of the pair.
inline constexpr int kSenderSocket = 0;

inline constexpr std::size_t kMaxUrlSize = 8192;
inline constexpr std::size_t kMaxLocationSize = 2048;
inline constexpr std::size_t kMaxExcerptSize = 16384;

inline Refusal url_too_long() {
  return {"the URL is too long: the limit is 8192 bytes", "Move long values into the payload."};
}

// The first message in each direction. Its layout never changes, so any two versions can read it.
struct Hello {
  std::string version;
  std::string confinement;  // from the sender: the protections in force, comma-separated
};

// Where requests may go. PEM travels by value because the sender cannot read the server's files.
struct EgressPolicy {
  std::string name;  // the egress profile; empty for the default policy
  bool allow_loopback = false;
  std::vector<std::uint16_t> ports;
  std::string networks;  // opened besides the public Internet: CIDRs, comma-separated
  std::string proxy;
  std::string ca_pem;  // trusted besides the system's authorities
  std::string client_cert_pem;
  std::string client_key_pem;
  bool allow_http = false;  // to internal addresses among `networks`

  bool operator==(const EgressPolicy&) const = default;
};

// Replaces the previous one. Requests in flight finish under the policy they started with. No TLS session
// from before it is resumed.
struct Configure {
  std::string dns_servers;
  std::uint32_t max_concurrency = 0;
  std::vector<EgressPolicy> policies;
  std::uint32_t excerpt_size = 0;  // how much of a failed response's body a Result may hold
  std::int64_t reloaded_at = 0;    // makes each reload of the server's configuration a change

  bool operator==(const Configure&) const = default;
};

// Asks whether a URL may be a destination. One at a time; a Verdict answers it.
struct Check {
  std::string url;
  std::string profile;
  std::string allowed_networks;  // CIDRs, comma-separated; empty narrows nothing
  bool resolve = false;
};

struct Verdict {
  bool allowed = false;
  std::string url;          // the normal form; empty when the URL has none
  std::string origin;       // scheme://host:port, with the port always written
  std::string reason;       // for the customer: never a setting, the path, the query or an address
  std::string hint;         // for the administrator
  bool unresolved = false;  // refused only because DNS gave no address
};

// One signed POST; a Result with the same id answers it. The views borrow the Inbox's buffer.
struct Request {
  std::uint64_t id = 0;
  std::uint32_t timeout_ms = 0;
  std::string_view url;  // in normal form
  std::string_view profile;
  std::string_view allowed_networks;
  std::string_view headers;  // "Name: value" lines, each ended by a NUL
  std::string_view body;
  std::uint64_t train = 0;  // requests that share a number other than 0 go one at a time, in order
  bool for_token = false;   // an OAuth2 token request: its Result has a token, or a failure
  bool fresh = false;       // its event has only just been published
};

// Asks for the requests that still wait in trains. Each comes back as kUnsent.
struct Recall {};

// From the sender: a system file has changed, and only a new process can read it. This sender finishes the
// requests that it has, and gives back as kUnsent those that would need a DNS lookup. Any Verdict that it
// sends after this must be ignored.
struct Outdated {};

struct Result {
  std::uint64_t id = 0;
  Failure failure = Failure::kNone;
  std::uint16_t status = 0;  // 100 to 999, or 0 with a failure
  std::uint32_t duration_us = 0;
  std::uint32_t retry_after_s = 0;                          // 0 when absent, invalid or past
  std::uint8_t tls_minor = 0;                               // 2 for TLS 1.2, 3 for TLS 1.3, 0 without TLS
  std::optional<std::array<std::uint8_t, 16>> remote_ip;    // IPv4 in its mapped form
  std::optional<std::array<std::uint8_t, 32>> cert_sha256;  // also of a certificate that was rejected
  Detail detail = Detail::kNone;
  std::string location{};  // of a redirect, without its query
  std::string response{};  // an excerpt() of a failed response's body
  // Of a token request's response, nothing but these two is reported.
  std::string token{};
  std::uint32_t token_lifetime_s = 0;
};

using ToSender = std::variant<Hello, Configure, Check, Request, Recall>;
using FromSender = std::variant<Hello, Verdict, Result, Outdated>;

class ProtocolError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Each appends one frame.
void encode(std::string& out, const Hello& message);
void encode(std::string& out, const Configure& message);
void encode(std::string& out, const Check& message);
void encode(std::string& out, const Verdict& message);
void encode(std::string& out, const Request& message);
void encode(std::string& out, const Recall& message);
void encode(std::string& out, const Result& message);
void encode(std::string& out, const Outdated& message);

// Cuts a byte stream into messages. The sender talks to hostile servers, so what comes from it is
// checked for size, range and valid text. Anything else throws ProtocolError.
class Inbox {
 public:
  // Room for the next read. Ends the life of views into earlier messages.
  std::span<char> space();
  void filled(std::size_t count);

  std::optional<ToSender> next_to_sender();
  std::optional<FromSender> next_from_sender();

  // A large message has a buffer to itself. Whoever takes it keeps that message's views alive
  // without a copy. Null after a small message.
  std::unique_ptr<char[]> take_large_buffer();

 private:
  std::optional<std::string_view> next_frame(std::size_t limit);

  std::unique_ptr<char[]> buffer_;
  std::size_t capacity_ = 0;
  std::size_t awaited_ = 0;  // the size of the unfinished frame, once it has been checked
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace webhooks
