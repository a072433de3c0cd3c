#include "pg/support/json_repair.h"

#include <charconv>

#include "core/json_paths.h"
#include "pg/support/bad_data.h"

namespace webhooks::pg {

namespace {

// The digits that numeric holds before and after the decimal point.
constexpr std::int64_t kMaxWholeDigits = 131072;
constexpr std::int64_t kMaxDecimals = 16383;

// Every JSON value equals some filter's, so the stand-in is a string that no filter's author can guess.
const std::string& stand_in() {
  static const std::string text = [] {
    std::random_device random;
    std::string digits;
    for (int i = 0; i < 4; ++i) digits += std::to_string(random());
    return '"' + digits + '"';
  }();
  return text;
}

// Asking the server costs an error for each refusal, so the answers are kept.
bool encoding_has(pg_wchar character) {
  if (character < 0x80 || GetDatabaseEncoding() == PG_UTF8) return true;
  static std::vector<bool> asked(0x110000);
  static std::vector<bool> has(0x110000);
  if (!asked[character]) {
    std::array<unsigned char, MAX_UNICODE_EQUIVALENT_STRING + 1> bytes{};
    has[character] = unless_bad_data([&] {
                       pg_unicode_to_server(character, bytes.data());
                       return true;
                     }).has_value();
    asked[character] = true;
  }
  return has[character];
}

// False if jsonb refuses one of the string's escapes.
bool fits_jsonb(std::string_view string) {
  for (std::size_t at = 0; (at = string.find('\\')) < string.size() - 1;) {
    const bool unicode = string[at + 1] == 'u';
    string.remove_prefix(at + 2);
    if (!unicode) continue;
    const pg_wchar code = take_code_point(string);
    if (code == 0 || is_utf16_surrogate_first(code) || is_utf16_surrogate_second(code) || !encoding_has(code))
      return false;
  }
  return true;
}

// The same number without needless zeros, which count towards numeric's limits. Nothing if it is beyond them.
std::optional<std::string> shortest_number(std::string_view number) {
  const std::string_view mantissa = number.substr(0, number.find_first_of("eE"));
  std::string digits;
  std::ranges::copy_if(mantissa, std::back_inserter(digits), [](char c) { return c != '-' && c != '.'; });
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return "0";

  std::int32_t written_exponent = 0;
  if (std::string_view rest = number.substr(mantissa.size()); !rest.empty()) {
    rest.remove_prefix(rest.substr(1).starts_with('+') ? 2 : 1);
    if (std::from_chars(rest.begin(), rest.end(), written_exponent).ec != std::errc()) return std::nullopt;
  }
  const std::size_t point = mantissa.find('.');
  const auto decimals =
      static_cast<std::int64_t>(point == std::string_view::npos ? 0 : mantissa.size() - point - 1);
  const std::int64_t whole_digits = std::ssize(digits) - decimals + written_exponent;
  digits.erase(digits.find_last_not_of('0') + 1);
  const std::int64_t exponent = whole_digits - std::ssize(digits);
  if (whole_digits > kMaxWholeDigits || -exponent > kMaxDecimals) return std::nullopt;
  return (number[0] == '-' ? "-" : "") + digits + "e" + std::to_string(exponent);
}

}  // namespace

std::string repair_for_jsonb(std::string_view json, int depth) {
  std::string repaired;
  int level = 0;
  while (!json.empty()) {
    const char first = json[0];
    if (first == '"') {
      const std::string_view string = json.substr(0, end_of_json_string(json, 0));
      json.remove_prefix(string.size());
      if (level <= depth) repaired += fits_jsonb(string) ? string : stand_in();
    } else if (first == '-' || (first >= '0' && first <= '9')) {
      const std::string_view number = json.substr(0, json.find_first_not_of("+-.0123456789Ee"));
      json.remove_prefix(number.size());
      if (level <= depth) repaired += shortest_number(number).value_or(stand_in());
    } else {
      json.remove_prefix(1);
      if ((first == '[' || first == '{') && level++ == depth) repaired += stand_in();
      if (level <= depth) repaired += first;
      if (first == ']' || first == '}') --level;
    }
  }
  return repaired;
}

}  // namespace webhooks::pg
