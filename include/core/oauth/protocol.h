#pragma once

// The text of OAuth2's client credentials grant (RFC 6749, section 4.4), and of bearer tokens (RFC 6750).

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/failure.h"

namespace webhooks {

inline constexpr std::size_t kMaxTokenSize = 16384;
inline constexpr std::uint32_t kMaxTokenLifetime = 86400;  // seconds

// What set_oauth is given. No field holds a line feed.
struct OAuthClient {
  std::string token_url;
  std::string id;
  std::string secret;
  std::string scope;  // empty for none
  std::string auth;   // basic or post

  // To and from the text that is sealed.
  [[nodiscard]] std::string pack() const;
  static OAuthClient unpack(std::string_view text);

  // Of the token request. The headers are in the form of Request::headers.
  [[nodiscard]] std::string headers() const;
  [[nodiscard]] std::string body() const;
};

// Whether it is safe in a header. RFC 6750 allows fewer characters than real servers use.
bool is_valid_token(std::string_view token);

struct TokenResponse {
  Detail failure = Detail::kNone;
  std::string token{};
  std::uint32_t lifetime_s = 0;
};
TokenResponse read_token_response(int status, std::string_view body);

// What it means when a token request gets no response.
Cause token_failure(Cause cause);

// Overwrites the token with asterisks, also where it is cut short or broken up by escapes.
void mask_token(std::string& text, std::string_view token);

// Custom header lines, less the one that the token replaces.
std::string without_authorization(std::string_view lines);

}  // namespace webhooks
