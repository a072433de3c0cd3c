#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace webhooks {

// The master keys. The first one seals (encrypts) secrets, and any of them can open (decrypt) what it has
// sealed.
class Keyring {
 public:
  // One base64 32-byte key a line; blank lines and # comments are skipped. Throws Refusal.
  static Keyring parse(std::string_view text);

  // AES-256-GCM. `context` is authenticated, so a ciphertext copied to another owner does not open.
  [[nodiscard]] std::string seal(std::string_view plaintext, std::string_view context) const;
  [[nodiscard]] std::optional<std::string> open(std::string_view sealed, std::string_view context) const;

  // A master key's public name, in hex: that of the first key, and that of the key behind a ciphertext.
  [[nodiscard]] std::string first_key_id() const;
  static std::string key_id_of(std::string_view sealed);

  bool operator==(const Keyring&) const = default;

 private:
  struct Key {
    std::string header;  // how everything that it seals starts
    std::string bytes;

    bool operator==(const Key&) const = default;
  };

  std::vector<Key> keys_;
};

// The contexts of the things that are sealed.
std::string secret_context(std::string_view subscription_id, std::string_view key_id);
std::string headers_context(std::string_view subscription_id);
std::string oauth_context(std::string_view subscription_id);
std::string source_context(std::string_view name);

}  // namespace webhooks
