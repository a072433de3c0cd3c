#pragma once

// Why an attempt failed. The view webhooks.error_codes explains each code, and a test holds the two lists
// equal.

#include <cstdint>
#include <string_view>

namespace webhooks {

// Why a request got no status. Retry rules go by this.
enum class Failure : std::uint8_t {
  kNone,
  kDns,
  kConnect,
  kTls,
  kTimeout,
  kProtocol,  // the connection broke, or the answer was not HTTP
  kProxy,
  kToken,        // no OAuth2 token could be had
  kRefused,      // by policy; nothing was sent
  kUnsent,       // given back, to be sent later
  kLocal,        // a fault on our side, such as no descriptors or an unusable certificate file
  kSenderCrash,  // set by the worker; never valid on the wire
  kTemplate,     // likewise; there was no body to send
};

// The finer cause, for people to read: its name, the Failure that it belongs to, and its code. The codes are
// stored, and programs compare with them, so none may change.
// clang-format off
#define WEBHOOKS_DETAILS(X)                                            \
  X(kNone,                   kNone,     "")                            \
  X(kRedirect,               kNone,     "redirect")                    \
  X(kTokenReplaced,          kNone,     "token_replaced")              \
  X(kNoSuchHost,             kDns,      "no_such_host")                \
  X(kNoAddress,              kDns,      "no_address")                  \
  X(kTooManyAddresses,       kDns,      "too_many_addresses")          \
  X(kDnsTimeout,             kDns,      "dns_timeout")                 \
  X(kDnsFailure,             kDns,      "dns_failure")                 \
  X(kConnectionRefused,      kConnect,  "connection_refused")          \
  X(kUnreachable,            kConnect,  "unreachable")                 \
  X(kCertificateExpired,     kTls,      "certificate_expired")         \
  X(kCertificateNotYetValid, kTls,      "certificate_not_yet_valid")   \
  X(kCertificateWrongName,   kTls,      "certificate_wrong_name")      \
  X(kCertificateSelfSigned,  kTls,      "certificate_self_signed")     \
  X(kChainIncomplete,        kTls,      "certificate_chain_incomplete")\
  X(kCertificateUntrusted,   kTls,      "certificate_untrusted")       \
  X(kCertificateInvalid,     kTls,      "certificate_invalid")         \
  X(kClientCertificate,      kTls,      "client_certificate_rejected") \
  X(kNotTls,                 kTls,      "not_tls")                     \
  X(kOldTls,                 kTls,      "old_tls")                     \
  X(kHandshakeFailed,        kTls,      "handshake_failed")            \
  X(kConnectTimeout,         kTimeout,  "connect_timeout")             \
  X(kHandshakeTimeout,       kTimeout,  "handshake_timeout")           \
  X(kResponseTimeout,        kTimeout,  "response_timeout")            \
  X(kProxyTimeout,           kTimeout,  "proxy_timeout")               \
  X(kConnectionReset,        kProtocol, "connection_reset")            \
  X(kMalformedResponse,      kProtocol, "malformed_response")          \
  X(kProxyUnreachable,       kProxy,    "proxy_unreachable")           \
  X(kProxyAuthentication,    kProxy,    "proxy_authentication")        \
  X(kProxyRefused,           kProxy,    "proxy_refused")               \
  X(kTokenUrlRefused,        kToken,    "token_url_refused")           \
  X(kTokenUnreachable,       kToken,    "token_unreachable")           \
  X(kTokenTimeout,           kToken,    "token_timeout")               \
  X(kTokenRejected,          kToken,    "token_rejected")              \
  X(kTokenServerError,       kToken,    "token_server_error")          \
  X(kTokenMalformed,         kToken,    "token_malformed")             \
  X(kLoopbackAddress,        kRefused,  "loopback_address")            \
  X(kPrivateAddress,         kRefused,  "private_address")             \
  X(kCarrierNatAddress,      kRefused,  "carrier_nat_address")         \
  X(kLinkLocalAddress,       kRefused,  "link_local_address")          \
  X(kMetadataAddress,        kRefused,  "metadata_address")            \
  X(kUnspecifiedAddress,     kRefused,  "unspecified_address")         \
  X(kMulticastAddress,       kRefused,  "multicast_address")           \
  X(kBroadcastAddress,       kRefused,  "broadcast_address")           \
  X(kDocumentationAddress,   kRefused,  "documentation_address")       \
  X(kTunnelAddress,          kRefused,  "tunnel_address")              \
  X(kReservedAddress,        kRefused,  "reserved_address")            \
  X(kOutsideAllowedNetworks, kRefused,  "outside_allowed_networks")    \
  X(kPortNotAllowed,         kRefused,  "port_not_allowed")            \
  X(kHttpsRequired,          kRefused,  "https_required")              \
  X(kProfileUnavailable,     kRefused,  "profile_unavailable")         \
  X(kInvalidUrl,             kRefused,  "invalid_url")                 \
  X(kBodyTooLarge,           kTemplate, "body_too_large")              \
  X(kInvalidTemplate,        kTemplate, "invalid_template")

enum class Detail : std::uint8_t {
#define WEBHOOKS_NAME(name, failure, code) name,
  WEBHOOKS_DETAILS(WEBHOOKS_NAME)
#undef WEBHOOKS_NAME
  kCount
};
// clang-format on

// What attempts.error and attempts.detail show; empty for kNone.
std::string_view failure_code(Failure failure);
std::string_view detail_code(Detail detail);

Failure failure_of(Detail detail);

// A Failure with its Detail. A Detail is enough to make one; our own faults have none.
struct Cause {
  Cause(Failure kind = Failure::kNone) : failure(kind) {}
  Cause(Detail finer) : failure(failure_of(finer)), detail(finer) {}

  [[nodiscard]] bool failed() const { return failure != Failure::kNone; }

  Failure failure;
  Detail detail = Detail::kNone;
};

constexpr bool is_redirect(int status) {
  return (status >= 301 && status <= 303) || status == 307 || status == 308;
}

}  // namespace webhooks
