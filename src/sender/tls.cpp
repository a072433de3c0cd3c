#include "sender/tls.h"

#include <curl/curl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <unistd.h>

namespace webhooks::sender {
namespace {

using Bio = Owned<BIO, BIO_free>;

int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

Bio reader_of(std::string_view pem) {
  return Bio(allocated(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size()))));
}

// Null unless there is at least one, and none is damaged.
Certificates read_certificates(const Bio& source) {
  if (!source) return nullptr;
  Certificates all(allocated(sk_X509_new_null()));
  while (X509* one = PEM_read_bio_X509_AUX(source.get(), nullptr, no_passphrase, nullptr)) {
    sk_X509_push(all.get(), one);
  }
  const bool at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  return at_end && sk_X509_num(all.get()) > 0 ? std::move(all) : nullptr;
}

// Parsing these takes tens of milliseconds, so it happens on first use, and once for all policies.
const Certificates& system_authorities() {
  static Certificates authorities;
  if (!authorities) authorities = read_certificates(Bio(BIO_new_file(system_ca_file(), "r")));
  return authorities;
}

void trust(X509_STORE* store, const Certificates& certificates) {
  for (int i = 0; i < sk_X509_num(certificates.get()); ++i) {
    X509_STORE_add_cert(store, sk_X509_value(certificates.get(), i));
  }
}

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

// OpenSSL's own verification, with notes taken: it keeps no certificate that it has rejected.
int verify_certificate(X509_STORE_CTX* verification, void* data) {
  auto& handshake = *static_cast<Handshake*>(data);
  X509_digest(X509_STORE_CTX_get0_cert(verification), EVP_sha256(), handshake.fingerprint.emplace().data(),
              nullptr);
  if (X509_verify_cert(verification) == 1) return 1;
  handshake.certificate_fault = certificate_fault(verification);
  return 0;
}

void note_progress(const SSL* connection, int event, int value) {
  Handshake& handshake = handshake_of(connection);
  if (SSL_get_state(connection) == TLS_ST_CR_CERT_REQ) handshake.client_certificate_asked = true;
  if (event == SSL_CB_READ_ALERT && value >> 8 == SSL3_AL_FATAL) handshake.fatal_alert = true;
  if (event == SSL_CB_CONNECT_EXIT) handshake.error_reason = ERR_GET_REASON(ERR_peek_error());
}

}  // namespace

Detail Handshake::fault(bool certificate_rejected) const {
  if (certificate_fault != Detail::kNone) return certificate_fault;
  // OpenSSL checks the chain, and libcurl then checks the name.
  if (certificate_rejected) return Detail::kCertificateWrongName;
  if (client_certificate_asked && fatal_alert) return Detail::kClientCertificate;
  switch (error_reason) {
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

std::shared_ptr<const Handshake> observe_handshake(SSL_CTX* context) {
  auto handshake = std::make_shared<Handshake>();
  if (SSL_CTX_set_ex_data(context, handshake_slot(), new SharedHandshake(handshake)) != 1)
    throw std::bad_alloc();
  SSL_CTX_set_cert_verify_callback(context, verify_certificate, handshake.get());
  SSL_CTX_set_info_callback(context, note_progress);
  return handshake;
}

const char* system_ca_file() {
  const char* file = curl_version_info(CURLVERSION_NOW)->cainfo;
  return file != nullptr ? file : X509_get_default_cert_file();
}

void free_certificates(STACK_OF(X509) * certificates) { sk_X509_pop_free(certificates, X509_free); }

std::optional<TlsSettings> TlsSettings::load(const EgressPolicy& policy) {
  TlsSettings settings;
  Certificates extra;
  if (!policy.ca_pem.empty()) {
    extra = read_certificates(reader_of(policy.ca_pem));
    if (!extra) return std::nullopt;
  }
  if (!policy.client_cert_pem.empty() || !policy.client_key_pem.empty()) {
    settings.chain_ = read_certificates(reader_of(policy.client_cert_pem));
    if (!settings.chain_) return std::nullopt;
    settings.certificate_.reset(sk_X509_shift(settings.chain_.get()));
    const Bio key = reader_of(policy.client_key_pem);
    settings.key_.reset(PEM_read_bio_PrivateKey(key.get(), nullptr, no_passphrase, nullptr));
    if (!settings.key_ || X509_check_private_key(settings.certificate_.get(), settings.key_.get()) != 1) {
      return std::nullopt;
    }
  }

  const Certificates& system = system_authorities();
  // A machine may have no CA bundle and trust only ca_file. But if a bundle exists and cannot be read, good
  // certificates would fail, so the requests are held instead.
  if (!system && (!extra || access(system_ca_file(), F_OK) == 0)) return std::nullopt;
  settings.authorities_.reset(allocated(X509_STORE_new()));
  trust(settings.authorities_.get(), system);
  trust(settings.authorities_.get(), extra);
  ERR_clear_error();
  return settings;
}

bool TlsSettings::apply(SSL_CTX* context) const {
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);  // most connections are idle most of the time
  // An intermediate or a server's own certificate may be the anchor, as it may for curl.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  // The authorities go in the verify store, because libcurl may fill or replace the main one after this call.
  return SSL_CTX_set1_verify_cert_store(context, authorities_.get()) == 1 &&
         (!key_ || SSL_CTX_use_cert_and_key(context, certificate_.get(), key_.get(), chain_.get(), 1) == 1);
}

void describe_tls(SSL* connection, Result& result) {
  result.cert_sha256 = handshake_of(connection).fingerprint;
  result.tls_minor = SSL_version(connection) == TLS1_2_VERSION ? 2 : 3;
}

}  // namespace webhooks::sender
