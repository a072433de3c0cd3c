#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace webhooks {

enum class Scheme : std::uint8_t { kStandard, kEd25519, kKeyed, kStripe, kGithub, kSvix };

// Ignores case and surrounding space. Throws Refusal.
Scheme parse_scheme(std::string_view name);
std::string_view scheme_name(Scheme scheme);

// A new secret, as the scheme's receivers expect to be given it.
std::string new_secret(Scheme scheme);

// A supplied secret as it is stored and shown: without what copying and pasting adds. Throws Refusal.
std::string clean_secret(Scheme scheme, std::string_view secret);

// The bytes that a stored secret signs with. Throws Refusal.
std::string key_material(Scheme scheme, std::string_view secret);

// The whpk_ form of an ed25519 secret's public key.
std::string public_key(std::string_view secret);

}  // namespace webhooks
