// A sealed value is a format byte, the master key's id, a random nonce, the ciphertext and the tag.

#include "core/signing/keyring.h"

#include <openssl/evp.h>

#include <algorithm>
#include <memory>

#include "core/encoding.h"
#include "core/refusal.h"
#include "core/signing/crypto.h"

namespace webhooks {
namespace {

constexpr char kFormat = 1;
constexpr std::size_t kKeySize = 32;
constexpr std::size_t kIdSize = 8;
constexpr std::size_t kHeaderSize = 1 + kIdSize;
constexpr std::size_t kNonceSize = 12;
constexpr std::size_t kTagSize = 16;
constexpr const char* kKeyringHint = "Write one key a line, each made with: openssl rand -base64 32";

enum class Direction : int { kDecrypt = 0, kEncrypt = 1 };

// Turns `text` in place. Encrypting writes the tag; decrypting returns whether it matches.
bool run_gcm(Direction direction, std::string_view key, std::string_view nonce, Pieces authenticated,
             std::string& text, std::string& tag) {
  static const EVP_CIPHER* const cipher = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> owner(EVP_CIPHER_CTX_new(),
                                                                              EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* gcm = owner.get();
  check_openssl(gcm != nullptr && EVP_CipherInit_ex2(gcm, cipher, octets(key), octets(nonce),
                                                     static_cast<int>(direction), nullptr) == 1);
  int size = 0;
  const auto update = [&](char* out, std::string_view in) {
    check_openssl(in.empty() ||
                  EVP_CipherUpdate(gcm, octets(out), &size, octets(in), static_cast<int>(in.size())) == 1);
  };
  for (const std::string_view piece : authenticated) update(nullptr, piece);
  update(text.data(), text);

  const auto finish = [&] { return EVP_CipherFinal_ex(gcm, octets(text.data()), &size) == 1; };
  if (direction == Direction::kEncrypt) {
    return finish() && EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_AEAD_GET_TAG, kTagSize, tag.data()) == 1;
  }
  return EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_AEAD_SET_TAG, kTagSize, tag.data()) == 1 && finish();
}

std::string parse_key(std::string_view line, std::size_t number) {
  const std::optional<std::string> key = decode_base64(line);
  const std::string place = "line " + std::to_string(number) + " of the keyring";
  if (!key) throw Refusal(place + " is not base64", kKeyringHint);
  if (key->size() != kKeySize) {
    throw Refusal(place + " holds a key of " + std::to_string(key->size()) + " bytes, not 32", kKeyringHint);
  }
  return *key;
}

}  // namespace

Keyring Keyring::parse(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  Keyring keyring;
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view line = take_until(text, '\n');
    line = trimmed(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    const std::string key = parse_key(line, number);
    const Digest id = sha256({"webhooks master key id", key});
    keyring.keys_.push_back({kFormat + std::string(id.data(), kIdSize), key});
  }
  if (keyring.keys_.empty()) throw Refusal("the keyring holds no key", kKeyringHint);
  return keyring;
}

std::string Keyring::seal(std::string_view plaintext, std::string_view context) const {
  const Key& key = keys_.at(0);
  const std::string nonce = random_bytes(kNonceSize);
  std::string text(plaintext);
  std::string tag(kTagSize, '\0');
  check_openssl(run_gcm(Direction::kEncrypt, key.bytes, nonce, {key.header, context}, text, tag));
  return key.header + nonce + text + tag;
}

std::optional<std::string> Keyring::open(std::string_view sealed, std::string_view context) const {
  const auto key =
      std::find_if(keys_.begin(), keys_.end(), [&](const Key& k) { return sealed.starts_with(k.header); });
  if (key == keys_.end() || sealed.size() < kHeaderSize + kNonceSize + kTagSize) return std::nullopt;

  const std::string_view nonce = sealed.substr(kHeaderSize, kNonceSize);
  sealed.remove_prefix(kHeaderSize + kNonceSize);
  std::string text(sealed.substr(0, sealed.size() - kTagSize));
  std::string tag(sealed.substr(text.size()));
  if (!run_gcm(Direction::kDecrypt, key->bytes, nonce, {key->header, context}, text, tag))
    return std::nullopt;
  return text;
}

std::string Keyring::first_key_id() const { return key_id_of(keys_.at(0).header); }

std::string Keyring::key_id_of(std::string_view sealed) {
  std::string id;
  if (sealed.size() >= kHeaderSize && sealed.front() == kFormat) append_hex(id, sealed.substr(1, kIdSize));
  return id;
}

// PostgreSQL's text holds no NUL, so one keeps the parts apart.
std::string secret_context(std::string_view subscription_id, std::string_view key_id) {
  return std::string("secret") + '\0' + std::string(subscription_id) + '\0' + std::string(key_id);
}

std::string oauth_context(std::string_view subscription_id) {
  return std::string("oauth") + '\0' + std::string(subscription_id);
}

std::string source_context(std::string_view name) { return std::string("source") + '\0' + std::string(name); }

std::string headers_context(std::string_view subscription_id) {
  return std::string("headers") + '\0' + std::string(subscription_id);
}

}  // namespace webhooks
