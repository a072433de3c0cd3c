#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <optional>

#include "core/messages.h"
#include "sender/loop.h"

namespace webhooks::sender {

// The file of the system's authorities.
const char* system_ca_file();

void free_certificates(STACK_OF(X509) * certificates);
using Certificates = Owned<STACK_OF(X509), free_certificates>;

// What OpenSSL saw of one connection's handshake. libcurl reports most of its faults under a single code.
struct Handshake {
  // Why it failed, given whether libcurl rejected the certificate.
  [[nodiscard]] Detail fault(bool certificate_rejected) const;

  decltype(Result::cert_sha256) fingerprint;
  Detail certificate_fault = Detail::kNone;
  int error_reason = 0;  // one of OpenSSL's SSL_R_ numbers
  bool client_certificate_asked = false;
  bool fatal_alert = false;  // from the receiver
};

// Starts to follow the handshake of the one connection that libcurl makes with this context.
std::shared_ptr<const Handshake> observe_handshake(SSL_CTX* context);

// A policy's authorities and client certificate, parsed once for all its connections.
class TlsSettings {
 public:
  // Nothing when a PEM text is unusable, or when no authority at all is known.
  static std::optional<TlsSettings> load(const EgressPolicy& policy);

  bool apply(SSL_CTX* context) const;

 private:
  Owned<X509_STORE, X509_STORE_free> authorities_;
  Owned<X509, X509_free> certificate_;
  Certificates chain_;
  Owned<EVP_PKEY, EVP_PKEY_free> key_;
};

// Fills in the TLS version and the certificate's fingerprint, for a connection that was observed.
void describe_tls(SSL* connection, Result& result);

}  // namespace webhooks::sender
