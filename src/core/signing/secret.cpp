#include "core/signing/secret.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/encoding.h"
#include "core/pasted.h"
#include "core/refusal.h"
#include "core/signing/crypto.h"

namespace webhooks {
namespace {

constexpr std::array<std::string_view, 6> kSchemeNames = {"standard", "ed25519", "keyed",
                                                          "stripe",   "github",  "svix"};
constexpr std::string_view kSharedPrefix = "whsec_";
constexpr std::string_view kPrivatePrefix = "whsk_";
constexpr std::string_view kPublicPrefix = "whpk_";
constexpr std::size_t kShortestBase64Key = 16;
constexpr std::size_t kLongestKey = 256;
constexpr std::size_t kNewKeySize = 32;
constexpr const char* kGenerateHint = "Omit the secret to have one generated.";

std::string in_base64(std::string_view prefix, std::string_view bytes) {
  std::string text(prefix);
  append_base64(text, bytes);
  return text;
}

std::string in_hex(std::string_view prefix, std::string_view bytes) {
  std::string text(prefix);
  append_hex(text, bytes);
  return text;
}

std::string decode_key(std::string_view text, const std::string& rule) {
  std::optional<std::string> key = decode_base64(text);
  if (!key) {
    throw Refusal(rule,
                  "Check that it was copied whole, without quotes or spaces. The stripe and "
                  "github schemes take a secret of any text.");
  }
  return std::move(*key);
}

// The Standard Webhooks libraries take a secret with or without its prefix.
std::string shared_key(Scheme scheme, std::string_view secret) {
  if (secret.starts_with(kPrivatePrefix) || secret.starts_with(kPublicPrefix)) {
    throw Refusal("a secret that starts with whsk_ or whpk_ is an ed25519 key",
                  "Use the scheme ed25519, with the whsk_ key.");
  }
  if (secret.starts_with(kSharedPrefix)) secret.remove_prefix(kSharedPrefix.size());
  if (scheme != Scheme::kKeyed) return decode_key(secret, "a standard secret must be base64 after whsec_");

  std::string text(secret);
  std::replace(text.begin(), text.end(), '-', '+');
  std::replace(text.begin(), text.end(), '_', '/');
  return decode_key(text, "a keyed secret must be base64 or base64url");
}

// Svix and libsodium keep the public key after the seed.
std::string ed25519_seed(std::string_view secret) {
  if (!secret.starts_with(kPrivatePrefix)) {
    throw Refusal("an ed25519 secret must start with whsk_",
                  std::string("Supply the private key, not the whpk_ public key. ") + kGenerateHint);
  }
  const std::string key =
      decode_key(secret.substr(kPrivatePrefix.size()), "an ed25519 secret must be base64 after whsk_");
  if (key.size() != Ed25519Key::kSize && key.size() != 2 * Ed25519Key::kSize) {
    throw Refusal("an ed25519 secret must hold 32 or 64 bytes, not " + std::to_string(key.size()),
                  kGenerateHint);
  }
  std::string seed = key.substr(0, Ed25519Key::kSize);
  if (key != seed && !key.ends_with(Ed25519Key(seed).public_key())) {
    throw Refusal("an ed25519 secret of 64 bytes must end with its own public key", kGenerateHint);
  }
  return seed;
}

std::string text_key(std::string_view secret) {
  if (std::any_of(secret.begin(), secret.end(), is_control)) {
    throw Refusal("a secret must not contain a control character", "Remove line breaks and tabs from it.");
  }
  return std::string(secret);
}

bool takes_text(Scheme scheme) { return scheme == Scheme::kStripe || scheme == Scheme::kGithub; }

// encode() and openssl break long base64 into lines.
std::string tidied(Scheme scheme, std::string_view secret) {
  std::string text(secret);
  if (!takes_text(scheme)) std::erase_if(text, [](char c) { return c == '\r' || c == '\n'; });
  return text;
}

// Some dashboards, such as Supabase's, show a secret behind the version of its signatures.
std::string_view without_version(std::string_view secret) {
  for (const std::string_view version : {"v1,", "v1a,"}) {
    if (!secret.starts_with(version)) continue;
    secret = trim_pasted(secret.substr(version.size()));
    if (secret.starts_with(kSharedPrefix) || secret.starts_with(kPrivatePrefix)) return secret;
    throw Refusal("a secret that starts with \"" + std::string(version) + "\" looks like a signature",
                  "Supply the signing secret, not the value of a signature header.");
  }
  return secret;
}

Refusal wrong_size(std::size_t shortest, const std::string& found) {
  return {"a secret must hold " + std::to_string(shortest) + " to 256 bytes of key, " + found, kGenerateHint};
}

}  // namespace

Scheme parse_scheme(std::string_view name) {
  const auto* found = std::find(kSchemeNames.begin(), kSchemeNames.end(), lower_case(trimmed(name)));
  if (found == kSchemeNames.end()) {
    throw Refusal("unknown signature scheme", "Use standard, ed25519, keyed, stripe, github or svix.");
  }
  return static_cast<Scheme>(found - kSchemeNames.begin());
}

std::string_view scheme_name(Scheme scheme) { return kSchemeNames.at(static_cast<std::size_t>(scheme)); }

std::string new_secret(Scheme scheme) {
  const std::string key = random_bytes(kNewKeySize);
  switch (scheme) {
    case Scheme::kEd25519:
      return in_base64(kPrivatePrefix, key);
    case Scheme::kKeyed:
      return in_base64("", key);
    case Scheme::kStripe:
      return in_hex(kSharedPrefix, key);
    case Scheme::kGithub:
      return in_hex("", key);
    case Scheme::kStandard:
    case Scheme::kSvix:
      break;
  }
  return in_base64(kSharedPrefix, key);
}

std::string clean_secret(Scheme scheme, std::string_view secret) {
  secret = trim_pasted(secret);
  if (!takes_text(scheme)) secret = without_version(secret);
  if (has_invisible_character(secret.substr(0, 2 * kLongestKey))) {
    throw Refusal("a secret must not contain an invisible character, such as a no-break space",
                  "Copy it again as plain text, or type it.");
  }
  key_material(scheme, secret);
  return tidied(scheme, secret);
}

// Stored secrets pass through here, so what this accepts must never change its meaning. Rules for new
// secrets belong in clean_secret().
std::string key_material(Scheme scheme, std::string_view secret) {
  // People make up text secrets, and a receiver that has a short one must be able to keep it. Base64 keys are
  // generated, so a short one was cut off when it was copied.
  const std::size_t shortest = takes_text(scheme) ? 1 : kShortestBase64Key;
  secret = trimmed(secret);
  // No spelling of a key is twice its size.
  if (secret.size() > 2 * kLongestKey) throw wrong_size(shortest, "and this one is longer");
  const std::string text = tidied(scheme, secret);
  if (scheme == Scheme::kEd25519) return ed25519_seed(text);

  std::string key = takes_text(scheme) ? text_key(text) : shared_key(scheme, text);
  if (key.size() < shortest || key.size() > kLongestKey) {
    throw wrong_size(shortest, "not " + std::to_string(key.size()));
  }
  return key;
}

std::string public_key(std::string_view secret) {
  return in_base64(kPublicPrefix, Ed25519Key(key_material(Scheme::kEd25519, secret)).public_key());
}

}  // namespace webhooks
