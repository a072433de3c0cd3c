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

}  // namespace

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
  // Current libcurl would finish the handshake, and show our certificate, before it rejects the receiver's.
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  // An intermediate or a server's own certificate may be the anchor, as it may for curl.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  // The authorities go in the verify store, because libcurl may fill or replace the main one after this call.
  return SSL_CTX_set1_verify_cert_store(context, authorities_.get()) == 1 &&
         (!key_ || SSL_CTX_use_cert_and_key(context, certificate_.get(), key_.get(), chain_.get(), 1) == 1);
}

}  // namespace webhooks::sender
