#include "sender/handshake.h"

#include <openssl/err.h>

#include <algorithm>
#include <limits>

namespace webhooks::sender {
namespace {

// The context shares its Handshake with the request that opened the connection. Either may outlive the other.
using SharedHandshake = std::shared_ptr<Handshake>;

int handshake_slot() {
  static const int slot = SSL_CTX_get_ex_new_index(0, nullptr, nullptr, nullptr,
                                                   [](void*, void* value, CRYPTO_EX_DATA*, int, long, void*) {
                                                     delete static_cast<SharedHandshake*>(value);
                                                   });
  return slot;
}

Handshake& handshake_of(const SSL* connection) {
  return **static_cast<SharedHandshake*>(SSL_CTX_get_ex_data(SSL_get_SSL_CTX(connection), handshake_slot()));
}

Detail certificate_fault(X509_STORE_CTX* verification) {
  switch (X509_STORE_CTX_get_error(verification)) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return Detail::kCertificateExpired;
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return Detail::kCertificateNotYetValid;
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
      return Detail::kCertificateSelfSigned;
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
      return Detail::kCertificateUntrusted;
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
      // A certificate that comes without its issuer's nearly always lacks an intermediate.
      return X509_STORE_CTX_get_error_depth(verification) == 0 ? Detail::kChainIncomplete
                                                               : Detail::kCertificateUntrusted;
    default:
      return Detail::kCertificateInvalid;
  }
}

std::time_t earliest_expiry(const STACK_OF(X509) * chain) {
  std::time_t earliest = std::numeric_limits<std::time_t>::max();
  for (int i = 0; i < sk_X509_num(chain); ++i) {
    std::tm expiry{};
    if (ASN1_TIME_to_tm(X509_get0_notAfter(sk_X509_value(chain, i)), &expiry) != 1) return 0;
    earliest = std::min(earliest, timegm(&expiry));
  }
  return earliest;
}

std::size_t encoded_size(const STACK_OF(X509) * chain) {
  std::size_t size = 0;
  for (int i = 0; i < sk_X509_num(chain); ++i) size += i2d_X509(sk_X509_value(chain, i), nullptr);
  return size;
}

}  // namespace

std::shared_ptr<Handshake> Handshake::observe(SSL_CTX* context, SessionPlace place) {
  auto handshake = std::make_shared<Handshake>(std::move(place));
  if (SSL_CTX_set_ex_data(context, handshake_slot(), new SharedHandshake(handshake)) != 1)
    throw std::bad_alloc();
  SSL_CTX_set_cert_verify_callback(
      context,
      [](X509_STORE_CTX* verification, void* self) {
        return static_cast<Handshake*>(self)->verify(verification) ? 1 : 0;
      },
      handshake.get());
  SSL_CTX_set_info_callback(context, [](const SSL* connection, int event, int value) {
    handshake_of(connection).note_progress(connection, event, value);
  });

  SSL_CTX_clear_options(context, SSL_OP_NO_TICKET);  // libcurl turns off the tickets of TLS 1.2
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
  SSL_CTX_sess_set_new_cb(context, [](SSL* connection, SSL_SESSION* session) {
    // TLS 1.3 sends its tickets after the handshake. In TLS 1.2 a later session comes from a renegotiation,
    // whose certificate's name nobody has checked.
    if (SSL_version(connection) >= TLS1_3_VERSION) handshake_of(connection).keep(session);
    return 0;  // the session stays OpenSSL's
  });
  return handshake;
}

void Handshake::note_progress(const SSL* connection, int event, int value) {
  // libcurl has no callback between making the connection's object and sending its first message.
  if (event == SSL_CB_HANDSHAKE_START && SSL_in_before(connection) == 1)
    offer_session(const_cast<SSL*>(connection));
  if (SSL_get_state(connection) == TLS_ST_CR_CERT_REQ) client_certificate_asked_ = true;
  if (event == SSL_CB_READ_ALERT && value >> 8 == SSL3_AL_FATAL) fatal_alert_ = true;
  if (event == SSL_CB_CONNECT_EXIT) error_reason_ = ERR_GET_REASON(ERR_peek_error());
}

void Handshake::offer_session(SSL* connection) {
  if (accepted_) return;
  const auto session = place_.cache->find(place_.key, monotonic_now(), std::time(nullptr));
  if (session && SSL_set_session(connection, session->state.get()) == 1) offered_ = session->proof;
}

// OpenSSL's own verification, with notes taken: it keeps no certificate that it has rejected.
bool Handshake::verify(X509_STORE_CTX* verification) {
  X509_digest(X509_STORE_CTX_get0_cert(verification), EVP_sha256(), fingerprint_.emplace().data(), nullptr);
  if (X509_verify_cert(verification) != 1) {
    certificate_fault_ = certificate_fault(verification);
    return false;
  }
  proof_ = {*fingerprint_, monotonic_now(), earliest_expiry(X509_STORE_CTX_get0_chain(verification)),
            encoded_size(X509_STORE_CTX_get0_untrusted(verification))};
  return true;
}

void Handshake::accept(SSL* connection) {
  accepted_ = true;
  if (offered_ && SSL_session_reused(connection) == 1) {
    proof_ = offered_;
    fingerprint_ = offered_->fingerprint;
  }
  // Without the extended master secret of RFC 7627, a receiver could share its session with another server,
  // and so pass on our client certificate's proof.
  if (SSL_version(connection) == TLS1_2_VERSION && SSL_get_extms_support(connection) == 1)
    keep(SSL_get_session(connection));
}

void Handshake::keep(const SSL_SESSION* session) const {
  if (accepted_ && proof_ && SSL_SESSION_is_resumable(session) == 1)
    place_.cache->keep(place_.key, session, *proof_);
}

bool Handshake::withdraw_session() {
  if (!offered_ || accepted_) return false;
  place_.cache->suspend(place_.key);
  return true;
}

Detail Handshake::fault(bool certificate_rejected) const {
  if (certificate_fault_ != Detail::kNone) return certificate_fault_;
  // OpenSSL checks the chain, and libcurl then checks the name.
  if (certificate_rejected) return Detail::kCertificateWrongName;
  if (client_certificate_asked_ && fatal_alert_) return Detail::kClientCertificate;
  switch (error_reason_) {
    case SSL_R_WRONG_VERSION_NUMBER:  // the first bytes are not the header of a TLS record
    case SSL_R_PACKET_LENGTH_TOO_LONG:
      return Detail::kNotTls;
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_TLSV1_ALERT_PROTOCOL_VERSION:
      return Detail::kOldTls;
    default:
      return Detail::kHandshakeFailed;
  }
}

void describe_tls(SSL* connection, Result& result) {
  result.cert_sha256 = handshake_of(connection).fingerprint();
  result.tls_minor = SSL_version(connection) == TLS1_2_VERSION ? 2 : 3;
}

}  // namespace webhooks::sender
