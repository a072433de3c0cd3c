#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <optional>
#include <string>

#include "core/messages.h"
#include "sender/sessions.h"

namespace webhooks::sender {

// Where the session of one origin under one policy and allowlist is kept.
struct SessionPlace {
  std::shared_ptr<SessionCache> cache;
  std::string key;
};

// Follows one connection's handshake. It offers a session to resume, keeps the new ones, and notes what
// OpenSSL saw, because libcurl reports most faults under a single code.
class Handshake {
 public:
  // For the one connection that libcurl makes with this context.
  static std::shared_ptr<Handshake> observe(SSL_CTX* context, SessionPlace place);

  explicit Handshake(SessionPlace place) : place_(std::move(place)) {}

  // Call once libcurl has accepted the connection. It checks the name after the handshake, so no session is
  // kept before then.
  void accept(SSL* connection);

  // Call when the connection has ended. If it offered a session and was never accepted, this returns true,
  // and the next one will offer none: some receivers give out sessions and then fail on them.
  bool withdraw_session();

  // Why it failed, given whether libcurl rejected the certificate.
  [[nodiscard]] Detail fault(bool certificate_rejected) const;

  [[nodiscard]] const decltype(Result::cert_sha256)& fingerprint() const { return fingerprint_; }
  [[nodiscard]] bool got_fatal_alert() const { return fatal_alert_; }

 private:
  void offer_session(SSL* connection);
  bool verify(X509_STORE_CTX* verification);
  void note_progress(const SSL* connection, int event, int value);
  void keep(const SSL_SESSION* session) const;

  SessionPlace place_;
  std::optional<Proof> offered_;  // what the offered session rests on
  std::optional<Proof> proof_;    // what this connection rests on
  bool accepted_ = false;

  decltype(Result::cert_sha256) fingerprint_;
  Detail certificate_fault_ = Detail::kNone;
  int error_reason_ = 0;  // one of OpenSSL's SSL_R_ numbers
  bool client_certificate_asked_ = false;
  bool fatal_alert_ = false;  // from the receiver
};

// Fills in the TLS version and the certificate's fingerprint, for a connection that was observed.
void describe_tls(SSL* connection, Result& result);

}  // namespace webhooks::sender
