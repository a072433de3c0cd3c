#include "server/request.h"

#include <algorithm>
#include <charconv>

#include "core/encoding.h"
#include "core/signing/crypto.h"

namespace webhooks::server {
namespace {

constexpr auto kNone = std::string_view::npos;

// Removes the text up to the separator, and the separator, and returns that text.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

bool append_decoded(std::vector<std::string>& parts, std::string_view text, bool plus_is_space) {
  std::string& part = parts.emplace_back();
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      part += plus_is_space && text[i] == '+' ? ' ' : text[i];
      continue;
    }
    unsigned char byte = 0;
    const std::string_view digits = text.substr(i + 1, 2);
    if (std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() != 2) return false;
    part += static_cast<char>(byte);
    i += 2;
  }
  return true;
}

// The position of the quote that ends the string which starts at `start`, or the size of the text.
std::size_t end_of_string(std::string_view json, std::size_t start) {
  std::size_t i = start + 1;
  while (i < json.size() && json[i] != '"') i += json[i] == '\\' ? 2 : 1;
  return std::min(i, json.size());
}

}  // namespace

bool Request::set_target(std::string_view target) {
  if (!target.starts_with('/')) return false;
  has_final_slash = target.substr(0, target.find('?')).ends_with('/');
  // Empty segments are dropped: some SDKs end their paths with a slash, and some base URLs do.
  for (std::string_view rest = take_until(target, '?'); !rest.empty();) {
    const std::string_view segment = take_until(rest, '/');
    if (!segment.empty() && !append_decoded(path, segment, false)) return false;
  }
  raw_query = target;
  while (!target.empty()) {
    std::string_view value = take_until(target, '&');
    const std::string_view name = take_until(value, '=');
    if (!append_decoded(query, name, true) || !append_decoded(query, value, true)) return false;
  }
  return true;
}

void Request::set_authorization(std::string_view header) {
  if (lower_case(take_until(header, ' ')) == "bearer") token = view(sha256({trimmed(header)}));
}

bool Request::set_body(std::string json) {
  if (json.starts_with("\xEF\xBB\xBF")) json.erase(0, 3);
  const bool is_object = trimmed(json).starts_with('{');
  std::size_t depth = 0;
  std::string_view last_string;
  std::size_t start = kNone;
  std::size_t end = kNone;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '"') {
      const std::size_t close = end_of_string(json, i);
      last_string = std::string_view(json).substr(i + 1, close - i - 1);
      i = close;
    } else if (c == '{' || c == '[') {
      // In valid JSON, the last string before an object that is a member's value is the member's name.
      if (depth == 1 && c == '{' && last_string == "payload" && is_object) {
        start = i;
        end = kNone;
      }
      if (++depth > kMaxNesting) return false;
    } else if ((c == '}' || c == ']') && depth > 0) {
      if (--depth == 1 && start != kNone && end == kNone) end = i + 1;
    }
  }
  if (end == kNone) {
    body = std::move(json);
    return true;
  }
  body = json.substr(0, start) + "{}" + json.substr(end);
  payload = std::move(json.erase(end).erase(0, start));
  return true;
}

std::string_view Request::application() const {
  if (path.size() < 4 || path[0] != "api" || path[1] != "v1" || path[2] != "app") return {};
  return path[3];
}

bool Request::creates_message() const {
  return method == "POST" && path.size() == 5 && !application().empty() && path[4] == "msg";
}

}  // namespace webhooks::server
