#pragma once

// OpenSSL's primitives. Their contexts are made on first use, which comes after the postmaster has forked,
// and live as long as the process. None of this is thread-safe.

#include <openssl/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace webhooks {

// A message in pieces, so that a large body is not copied to join them.
using Pieces = std::initializer_list<std::string_view>;
using Digest = std::array<char, 32>;

inline std::string_view view(const Digest& digest) { return {digest.data(), digest.size()}; }

// Throws std::runtime_error with OpenSSL's reason.
void check_openssl(bool succeeded);

void fill_random(std::span<char> bytes);
std::string random_bytes(std::size_t count);

Digest sha256(Pieces message);

// HMAC-SHA256.
class MacKey {
 public:
  explicit MacKey(std::string key);
  MacKey(MacKey&&) = default;
  ~MacKey();

  [[nodiscard]] Digest sign(Pieces message) const;

 private:
  std::string key_;
  std::uint64_t serial_;
};

class Ed25519Key {
 public:
  static constexpr std::size_t kSize = 32;  // of a seed, and of a public key

  explicit Ed25519Key(std::string seed) : seed_(std::move(seed)) {}
  Ed25519Key(Ed25519Key&&) = default;
  ~Ed25519Key();

  std::string sign(Pieces message);
  std::string public_key();

 private:
  struct Free {
    void operator()(EVP_PKEY* pair) const;
  };

  EVP_PKEY* pair();

  std::string seed_;
  std::unique_ptr<EVP_PKEY, Free> pair_;  // made on first use: it costs as much as a signature
};

}  // namespace webhooks
