#include "core/oauth/protocol.h"

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "core/encoding.h"
#include "core/json_paths.h"

namespace webhooks {
namespace {

using namespace std::string_literals;

constexpr std::uint32_t kAssumedLifetime = 300;  // seconds, where the server names none

// A space becomes %20, which every decoder reads. Some servers do not turn a plus into a space.
std::string form_encoded(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string out;
  for (const char c : text) {
    if (is_alphanumeric(c) || c == '-' || c == '.' || c == '_' || c == '~') {
      out += c;
    } else {
      const auto byte = static_cast<unsigned char>(c);
      out += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return out;
}

// Empty unless the JSON value is a string.
std::string string_in(std::string_view value) {
  if (value.size() < 2 || value.front() != '"' || value.back() != '"') return "";
  return unescape_json(value.substr(1, value.size() - 2));
}

std::uint32_t lifetime_in(std::string_view value) {
  const std::string quoted = string_in(value);
  const std::string_view number = quoted.empty() ? value : trimmed(quoted);
  double seconds = 0;
  std::from_chars(number.begin(), number.end(), seconds);
  // Servers give 0 or -1 for a token that does not expire.
  if (!(seconds > 0)) return kAssumedLifetime;
  return static_cast<std::uint32_t>(std::clamp<double>(seconds, 1, kMaxTokenLifetime));
}

}  // namespace

std::string OAuthClient::pack() const {
  return token_url + '\n' + id + '\n' + secret + '\n' + scope + '\n' + auth;
}

OAuthClient OAuthClient::unpack(std::string_view text) {
  OAuthClient client;
  for (std::string* field : {&client.token_url, &client.id, &client.secret, &client.scope, &client.auth})
    *field = take_until(text, '\n');
  return client;
}

std::string OAuthClient::headers() const {
  std::string lines =
      "Content-Type: application/x-www-form-urlencoded\0Accept: application/json\0"
      "User-Agent: webhooks/" WEBHOOKS_VERSION "\0"s;
  if (auth == "post") return lines;
  append_base64(lines += "Authorization: Basic ", form_encoded(id) + ':' + form_encoded(secret));
  return lines + '\0';
}

std::string OAuthClient::body() const {
  std::string form = "grant_type=client_credentials";
  if (!scope.empty()) form += "&scope=" + form_encoded(scope);
  if (auth == "post") form += "&client_id=" + form_encoded(id) + "&client_secret=" + form_encoded(secret);
  return form;
}

bool is_valid_token(std::string_view token) {
  return !token.empty() && token.size() <= kMaxTokenSize &&
         std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; });
}

TokenResponse read_token_response(int status, std::string_view body) {
  if (status >= 500 || status == 408 || status == 429) return {Detail::kTokenServerError};
  // These, like a redirect, say that there is no token endpoint at the URL.
  if (status == 404 || status == 405) return {Detail::kTokenMalformed};
  if (status >= 400) return {Detail::kTokenRejected};

  if (body.starts_with("\ufeff")) body.remove_prefix(3);
  if (status >= 300 || !trimmed(body).ends_with('}')) return {Detail::kTokenMalformed};
  JsonPaths paths;
  const std::size_t token_at = paths.add({"access_token"});
  const std::size_t type_at = paths.add({"token_type"});
  const std::size_t lifetime_at = paths.add({"expires_in"});
  const std::size_t error_at = paths.add({"error"});
  const auto values = paths.find(body);

  std::string token = string_in(values[token_at]);
  if (token.empty() && !string_in(values[error_at]).empty()) return {Detail::kTokenRejected};
  const std::string type = lower_case(trimmed(string_in(values[type_at])));
  // Apigee calls the type BearerToken, and some servers leave it out.
  if (!is_valid_token(token) || !(type.empty() || type.starts_with("bearer")))
    return {Detail::kTokenMalformed};
  return {Detail::kNone, std::move(token), lifetime_in(values[lifetime_at])};
}

Cause token_failure(Cause cause) {
  if (cause.failure == Failure::kLocal || cause.failure == Failure::kUnsent) return cause;
  if (cause.failure == Failure::kRefused) return Detail::kTokenUrlRefused;
  if (cause.failure == Failure::kTimeout) return Detail::kTokenTimeout;
  return cause.detail == Detail::kMalformedResponse ? Detail::kTokenMalformed : Detail::kTokenUnreachable;
}

void mask_token(std::string& text, std::string_view token) {
  if (text.empty() || token.empty()) return;
  const std::size_t size = std::min<std::size_t>(token.size(), 8);
  std::unordered_set<std::string_view> pieces;
  for (std::size_t at = 0; at < token.size(); at += size)
    pieces.insert(token.substr(std::min(at, token.size() - size), size));
  const std::string original = text;
  for (std::size_t at = 0; at + size <= original.size(); ++at) {
    if (pieces.contains(std::string_view(original).substr(at, size))) text.replace(at, size, size, '*');
  }
}

std::string without_authorization(std::string_view lines) {
  std::string kept;
  while (!lines.empty()) {
    const std::string_view line = take_until(lines, '\n');
    if (!lower_case(line).starts_with("authorization:")) kept.append(line).append("\n");
  }
  return kept;
}

}  // namespace webhooks
