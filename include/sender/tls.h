#pragma once

#include <openssl/ssl.h>

#include <optional>

#include "core/messages.h"
#include "sender/loop.h"

namespace webhooks::sender {

// The file of the system's authorities.
const char* system_ca_file();

void free_certificates(STACK_OF(X509) * certificates);
using Certificates = Owned<STACK_OF(X509), free_certificates>;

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

}  // namespace webhooks::sender
