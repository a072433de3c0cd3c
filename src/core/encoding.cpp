#include "core/encoding.h"

#include <openssl/evp.h>

#include <algorithm>

namespace webhooks {

void append_base64(std::string& out, std::string_view bytes) {
  const std::size_t start = out.size();
  out.resize(start + (bytes.size() + 2) / 3 * 4);
  // The NUL that OpenSSL adds lands on the string's own.
  EVP_EncodeBlock(octets(&out[start]), octets(bytes), static_cast<int>(bytes.size()));
}

void append_hex(std::string& out, std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  out.resize(out.size() + 2 * bytes.size());
  char* next = out.data() + out.size() - 2 * bytes.size();
  for (const unsigned char byte : bytes) {
    *next++ = kDigits[byte >> 4];
    *next++ = kDigits[byte & 15];
  }
}

std::optional<std::string> decode_base64(std::string_view text) {
  for (int padding = 0; padding < 2 && text.ends_with('='); ++padding) text.remove_suffix(1);
  // OpenSSL would skip surrounding space and read an inner '=' as zero bits.
  const auto in_alphabet = [](char c) { return is_alphanumeric(c) || c == '+' || c == '/'; };
  if (text.size() % 4 == 1 || !std::all_of(text.begin(), text.end(), in_alphabet)) return std::nullopt;

  std::string groups(text);
  groups.resize((text.size() + 3) / 4 * 4, 'A');
  std::string bytes(groups.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(octets(bytes.data()), octets(groups), static_cast<int>(groups.size())) < 0) {
    return std::nullopt;
  }
  bytes.resize(text.size() * 3 / 4);
  return bytes;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n\f\v";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

}  // namespace webhooks
