#include "core/template.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/encoding.h"
#include "core/json_paths.h"
#include "core/pasted.h"
#include "core/refusal.h"

namespace webhooks {

struct Placeholder {
  std::string_view before;  // the template's own text since the previous placeholder
  std::size_t path;
  bool whole;  // it replaces its string, quotes included
};

namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::array<std::string_view, 5> kFields{"id", "type", "version", "timestamp", "data"};
// The worker keeps every template in memory, where a step of two characters takes over a hundred bytes.
constexpr std::size_t kMaxSteps = 1000;
constexpr const char* kPlaceholderHint =
    "A placeholder is {{id}}, {{type}}, {{version}}, {{timestamp}}, {{data}}, or a path such as "
    "{{data.items.0.name}} or {{data.[first name]}}. For two braces that are no placeholder, write \\u007b{.";

[[noreturn]] void refuse(std::string_view source, std::size_t at, const std::string& mistake) {
  const std::string_view before = source.substr(0, at);
  const auto starts_character = [](char c) { return (c & 0xc0) != 0x80; };
  const auto line = std::ranges::count(before, '\n') + 1;
  const auto column = std::ranges::count_if(before.substr(before.rfind('\n') + 1), starts_character) + 1;
  throw Refusal("template has a mistake at line " + std::to_string(line) + ", column " +
                    std::to_string(column) + ": " + mistake,
                kPlaceholderHint);
}

// Operators and other languages' syntax are refused, where they would otherwise name a key that never exists.
bool is_in_plain_key(char c) {
  return is_alphanumeric(c) || (c & 0x80) != 0 || std::string_view("_-$@:/").find(c) != kNowhere;
}

// Unlike is_quoted(), this takes any two marks, as editors may curl only one of them.
bool has_quotes(std::string_view key) {
  constexpr std::array<std::string_view, 6> kQuotes{"\"", "'", "\u2018", "\u2019", "\u201c", "\u201d"};
  return std::ranges::any_of(
             kQuotes, [&](std::string_view quote) { return key.starts_with(quote) && key != quote; }) &&
         std::ranges::any_of(kQuotes, [&](std::string_view quote) { return key.ends_with(quote); });
}

// Reads what stands between the braces of the placeholder at `at`.
std::vector<std::string> parse_path(std::string_view path, std::string_view source, std::size_t at) {
  std::vector<std::string> steps;
  for (path = trimmed(path);; path.remove_prefix(1)) {
    const bool bracketed = path.starts_with('[');
    const std::size_t end =
        bracketed ? path.find(']') : std::ranges::find_if_not(path, is_in_plain_key) - path.begin();
    if (end == kNowhere) refuse(source, at, "the placeholder has a [ without a ]");
    steps.emplace_back(bracketed ? path.substr(1, end - 1) : path.substr(0, end));
    path.remove_prefix(bracketed ? end + 1 : end);
    if (!path.empty() && path.front() != '.') {
      refuse(source, at, "the placeholder is not a path of keys and indexes, separated by dots");
    }
    if (end == 0) refuse(source, at, "the placeholder lacks a name");
    if (has_quotes(steps.back())) refuse(source, at, "a key takes no quotes");
    if (!bracketed && has_invisible_character(steps.back())) {
      refuse(source, at, "the placeholder has an invisible character, such as a no-break space");
    }
    if (path.empty()) break;
  }
  steps.front() = lower_case(steps.front());
  if (std::ranges::count(kFields, steps.front()) == 0) {
    refuse(source, at, "the placeholder does not start with id, type, version, timestamp or data");
  }
  if (steps.size() > 1 && steps.front() != "data") refuse(source, at, steps.front() + " has no parts");
  if (steps.size() > JsonPaths::kMaxDepth) {
    refuse(source, at, "the path has more than " + std::to_string(JsonPaths::kMaxDepth) + " steps");
  }
  return steps;
}

// The letter after the backslash that a character of JSON text needs inside a string, or 0.
char escape_of(char c) {
  if (c == '"' || c == '\\') return c;
  return c == '\n' ? 'n' : c == '\r' ? 'r' : c == '\t' ? 't' : '\0';
}

// What a placeholder is replaced with.
struct Insertion {
  std::string_view text;
  bool needs_escapes = false;

  // A string's contents are already escaped, so they are copied as they are.
  Insertion(std::string_view value, bool whole) : text(value) {
    if (value.empty() || value == "null") {
      text = whole ? "null" : "";
    } else if (!whole && value.front() == '"') {
      text = value.substr(1, value.size() - 2);
    } else {
      needs_escapes = !whole;
    }
  }

  void append_to(std::string& out) const {
    if (!needs_escapes) return void(out += text);
    for (const char c : text) {
      const char letter = escape_of(c);
      if (letter != '\0') out += '\\';
      out += letter != '\0' ? letter : c;
    }
  }
};

}  // namespace

struct Template::Compiled {
  std::string source;  // the views below are into this
  JsonPaths paths;
  std::vector<Placeholder> placeholders;
  std::string_view rest;  // after the last placeholder
  std::optional<Refusal> mistake;

  // Takes the placeholders of the string that runs from `start` to `end`, quotes included.
  void read_string(std::size_t start, std::size_t end) {
    const std::string_view all = source;
    const std::string_view text = all.substr(0, end);
    for (std::size_t open = start; (open = text.find("{{", open)) != kNowhere;) {
      const std::size_t close = text.find("}}", open);
      if (close == kNowhere) refuse(all, open, "{{ is not closed by }}");
      const std::size_t path =
          paths.add(parse_path(unescape_json(text.substr(open + 2, close - open - 2)), all, open));
      if (paths.steps() > kMaxSteps) {
        refuse(all, open,
               "the placeholders name more than " + std::to_string(kMaxSteps) + " different parts");
      }
      bool whole = open == start + 1 && close + 3 == end;
      if (whole) {
        // A key must stay a string.
        const std::size_t next = all.find_first_not_of(kJsonSpace, end);
        whole = next == kNowhere || all[next] != ':';
      }
      placeholders.push_back({{rest.begin(), all.begin() + (whole ? start : open)}, path, whole});
      open = whole ? end : close + 2;
      rest = all.substr(open);
    }
  }
};

Template::Template(std::string_view json) {
  const auto compiled = std::make_shared<Compiled>();
  compiled->rest = compiled->source = json;
  try {
    for (std::size_t end = 0, start = 0; (start = json.find('"', end)) != kNowhere;) {
      end = end_of_json_string(json, start);
      compiled->read_string(start, end);
    }
  } catch (const Refusal& refusal) {
    compiled->mistake = refusal;
  }
  compiled_ = compiled;
}

std::string_view Template::source() const { return compiled_ ? compiled_->source : std::string_view(); }

bool Template::is_valid() const { return !compiled_ || !compiled_->mistake; }

void Template::check() const {
  if (compiled_ && compiled_->mistake) throw Refusal(*compiled_->mistake);
}

std::shared_ptr<const Envelope> Template::render(const Envelope& envelope,
                                                 const std::function<bool(std::int64_t)>& accepts) const {
  if (!is_valid()) return nullptr;
  const std::vector<std::string_view> values = compiled_->paths.find(envelope.body(true));

  // A value's escapes are counted once, however often it is used, so refusing a huge body costs little.
  std::vector<std::int64_t> escapes(values.size(), -1);
  std::int64_t size = std::ssize(compiled_->rest);
  for (const auto& [before, path, whole] : compiled_->placeholders) {
    const Insertion insertion(values[path], whole);
    size += std::ssize(before) + std::ssize(insertion.text);
    if (!insertion.needs_escapes) continue;
    if (escapes[path] < 0) escapes[path] = std::ranges::count_if(insertion.text, escape_of);
    size += escapes[path];
  }
  if (!accepts(size)) return nullptr;

  std::string body;
  body.reserve(size);
  for (const auto& [before, path, whole] : compiled_->placeholders) {
    Insertion(values[path], whole).append_to(body += before);
  }
  body += compiled_->rest;
  return std::make_shared<Envelope>(envelope, std::move(body));
}

}  // namespace webhooks
