#include "core/json_paths.h"

#include <algorithm>
#include <charconv>

namespace webhooks {

namespace {

bool is_space(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }
bool is_separator(char c) { return c == ',' || c == ':' || is_space(c); }
bool opens(char c) { return c == '{' || c == '['; }
bool closes(char c) { return c == '}' || c == ']'; }

std::size_t skip_separators(std::string_view json, std::size_t at) {
  while (at < json.size() && is_separator(json[at])) ++at;
  return at;
}

std::size_t end_of_value(std::string_view json, std::size_t at) {
  if (at == json.size()) return at;
  if (json[at] == '"') return end_of_json_string(json, at);
  if (!opens(json[at])) {
    while (at < json.size() && !is_separator(json[at]) && !closes(json[at])) ++at;
    return at;
  }
  for (std::size_t depth = 0; at < json.size();) {
    const char c = json[at];
    at = c == '"' ? end_of_json_string(json, at) : at + 1;
    if (opens(c)) ++depth;
    if (closes(c) && --depth == 0) break;
  }
  return at;
}

// Takes the four digits of a \u escape off the front.
char32_t take_code_unit(std::string_view& text) {
  const std::string_view digits = text.substr(0, 4);
  unsigned unit = 0;
  std::from_chars(digits.begin(), digits.end(), unit, 16);
  text.remove_prefix(digits.size());
  return unit;
}

void append_utf8(std::string& out, char32_t code) {
  int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const char32_t lead = following == 0 ? 0 : 0xff80 >> following;
  out += static_cast<char>(lead | code >> 6 * following);
  while (following-- > 0) out += static_cast<char>(0x80 | (code >> 6 * following & 0x3f));
}

}  // namespace

std::size_t end_of_json_string(std::string_view json, std::size_t start) {
  for (std::size_t quote = start; (quote = json.find('"', quote + 1)) != std::string_view::npos;) {
    std::size_t backslashes = 0;
    while (json[quote - backslashes - 1] == '\\' && quote - backslashes - 1 > start) ++backslashes;
    if (backslashes % 2 == 0) return quote + 1;
  }
  return json.size();
}

char32_t take_code_point(std::string_view& text) {
  const char32_t high = take_code_unit(text);
  if (high >> 10 != 0xd800 >> 10 || !text.starts_with("\\u")) return high;
  std::string_view rest = text.substr(2);
  const char32_t low = take_code_unit(rest);
  if (low >> 10 != 0xdc00 >> 10) return high;
  text = rest;
  return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
}

std::string unescape_json(std::string_view text) {
  constexpr std::string_view kLetters = "bfnrt";
  constexpr std::string_view kControls = "\b\f\n\r\t";
  std::string out;
  while (!text.empty()) {
    const bool escaped = text.front() == '\\' && text.size() > 1;
    const char c = text[escaped ? 1 : 0];
    text.remove_prefix(escaped ? 2 : 1);
    if (escaped && c == 'u') {
      append_utf8(out, take_code_point(text));
    } else {
      const std::size_t letter = escaped ? kLetters.find(c) : std::string_view::npos;
      out += letter == std::string_view::npos ? c : kControls[letter];
    }
  }
  return out;
}

std::size_t JsonPaths::add(const std::vector<std::string>& steps) {
  std::size_t node = 0;
  for (const std::string& step : steps) {
    const std::size_t child = nodes_[node].children.try_emplace(step, nodes_.size()).first->second;
    if (child == nodes_.size()) nodes_.push_back({node, {}});
    node = child;
  }
  return node;
}

// Notes the value that begins at `start`, and returns its end. It recurses only along the paths.
std::size_t JsonPaths::visit(std::string_view json, std::size_t start, std::size_t node,
                             std::vector<std::string_view>& values) const {
  const auto& children = nodes_[node].children;
  std::size_t at = start;
  if (children.empty() || at == json.size() || !opens(json[at])) {
    at = end_of_value(json, at);
  } else {
    std::string decoded;
    at = skip_separators(json, at + 1);
    for (std::size_t index = 0; at < json.size() && !closes(json[at]); ++index) {
      std::string_view step;
      if (json[start] == '[') {
        step = decoded = std::to_string(index);
      } else {
        const std::size_t end = end_of_json_string(json, at);
        step = json.substr(at + 1, end - at - 2);
        if (step.find('\\') != std::string_view::npos) step = decoded = unescape_json(step);
        at = skip_separators(json, end);
      }
      const auto child = children.find(step);
      at = child == children.end() ? end_of_value(json, at) : visit(json, at, child->second, values);
      at = skip_separators(json, at);
    }
    at = std::min(at + 1, json.size());
  }
  values[node] = json.substr(start, at - start);
  return at;
}

std::vector<std::string_view> JsonPaths::find(std::string_view json) const {
  std::vector<std::string_view> values(nodes_.size());
  visit(json, skip_separators(json, 0), 0, values);
  // What was found under an earlier value of a repeated key lies before the value that counts.
  for (std::size_t node = 1; node < nodes_.size(); ++node) {
    const std::string_view parent = values[nodes_[node].parent];
    if (parent.empty() || values[node].empty() || values[node].data() < parent.data()) values[node] = {};
  }
  return values;
}

}  // namespace webhooks
