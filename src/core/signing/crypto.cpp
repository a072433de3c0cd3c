#include "core/signing/crypto.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <stdexcept>
#include <utility>

#include "core/encoding.h"

namespace webhooks {
namespace {

// An HMAC context that already has its key saves hashing the key for every message. But it takes about a
// kilobyte, which is too much for each of 100,000 keys. So keys share a fixed number of contexts, and a busy
// key usually finds its context still set up.
struct MacContext {
  EVP_MAC_CTX* context;
  std::uint64_t serial;
};
std::array<MacContext, 1024> mac_contexts;
std::uint64_t last_mac_serial = 0;

template <typename T>
T* checked(T* object) {
  check_openssl(object != nullptr);
  return object;
}

EVP_MAC_CTX* new_mac_context() {
  static EVP_MAC* const hmac = checked(EVP_MAC_fetch(nullptr, "HMAC", nullptr));
  std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)> context(checked(EVP_MAC_CTX_new(hmac)),
                                                                    EVP_MAC_CTX_free);
  std::string digest = "SHA256";
  const std::array parameters = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
                                 OSSL_PARAM_construct_end()};
  check_openssl(EVP_MAC_CTX_set_params(context.get(), parameters.data()) == 1);
  return context.release();
}

}  // namespace

void check_openssl(bool succeeded) {
  if (succeeded) return;
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  throw std::runtime_error(std::string("OpenSSL failed: ") +
                           (reason != nullptr ? reason : "no reason given"));
}

void fill_random(std::span<char> bytes) {
  check_openssl(RAND_bytes(octets(bytes.data()), static_cast<int>(bytes.size())) == 1);
}

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  fill_random(bytes);
  return bytes;
}

Digest sha256(Pieces message) {
  static EVP_MD* const algorithm = checked(EVP_MD_fetch(nullptr, "SHA256", nullptr));
  static EVP_MD_CTX* const context = checked(EVP_MD_CTX_new());
  check_openssl(EVP_DigestInit_ex2(context, algorithm, nullptr) == 1);
  for (const std::string_view piece : message) {
    check_openssl(EVP_DigestUpdate(context, piece.data(), piece.size()) == 1);
  }
  Digest digest;
  check_openssl(EVP_DigestFinal_ex(context, octets(digest.data()), nullptr) == 1);
  return digest;
}

MacKey::MacKey(std::string key) : key_(std::move(key)), serial_(++last_mac_serial) {}

MacKey::~MacKey() {
  OPENSSL_cleanse(key_.data(), key_.size());
  MacContext& cached = mac_contexts[serial_ % mac_contexts.size()];
  if (cached.serial == serial_) EVP_MAC_CTX_free(std::exchange(cached, {}).context);
}

Digest MacKey::sign(Pieces message) const {
  MacContext& cached = mac_contexts[serial_ % mac_contexts.size()];
  if (cached.context == nullptr) cached.context = new_mac_context();
  // The context belongs to no key until this has succeeded, so that a failure cannot leave it under the wrong
  // one.
  const bool keyed = std::exchange(cached.serial, 0) == serial_;
  check_openssl(
      EVP_MAC_init(cached.context, keyed ? nullptr : octets(key_), keyed ? 0 : key_.size(), nullptr) == 1);
  cached.serial = serial_;

  for (const std::string_view piece : message) {
    check_openssl(EVP_MAC_update(cached.context, octets(piece), piece.size()) == 1);
  }
  Digest digest;
  std::size_t size = 0;
  check_openssl(EVP_MAC_final(cached.context, octets(digest.data()), &size, digest.size()) == 1);
  return digest;
}

void Ed25519Key::Free::operator()(EVP_PKEY* pair) const { EVP_PKEY_free(pair); }

Ed25519Key::~Ed25519Key() { OPENSSL_cleanse(seed_.data(), seed_.size()); }

EVP_PKEY* Ed25519Key::pair() {
  if (!pair_) {
    pair_.reset(
        checked(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, octets(seed_), seed_.size())));
  }
  return pair_.get();
}

std::string Ed25519Key::sign(Pieces message) {
  std::string whole;  // Ed25519 reads its message twice, so it takes no pieces
  for (const std::string_view piece : message) whole += piece;

  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(checked(EVP_MD_CTX_new()),
                                                                        EVP_MD_CTX_free);
  std::size_t size = 2 * kSize;
  std::string signature(size, '\0');
  check_openssl(EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, pair()) == 1 &&
                EVP_DigestSign(context.get(), octets(signature.data()), &size, octets(whole), whole.size()) ==
                    1);
  return signature;
}

std::string Ed25519Key::public_key() {
  std::size_t size = kSize;
  std::string key(size, '\0');
  check_openssl(EVP_PKEY_get_raw_public_key(pair(), octets(key.data()), &size) == 1);
  return key;
}

}  // namespace webhooks
