#pragma once

// Bytes as text, and text as people type it. Nothing here depends on the locale.

#include <optional>
#include <string>
#include <string_view>

namespace webhooks {

void append_base64(std::string& out, std::string_view bytes);
void append_hex(std::string& out, std::string_view bytes);

// The standard alphabet, padded or not.
std::optional<std::string> decode_base64(std::string_view text);

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);

// Returns the text up to the separator, or all of it, and removes that and the separator.
std::string_view take_until(std::string_view& text, char separator);

constexpr bool is_alphanumeric(char c) {
  return (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
}
constexpr bool is_control(char c) { return (c >= '\0' && c < ' ') || c == '\x7f'; }

// OpenSSL takes bytes as unsigned char.
inline const unsigned char* octets(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
inline unsigned char* octets(char* text) { return reinterpret_cast<unsigned char*>(text); }

}  // namespace webhooks
