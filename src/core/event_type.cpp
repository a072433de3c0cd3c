#include "core/event_type.h"

#include <algorithm>
#include <string>

#include "core/encoding.h"
#include "core/refusal.h"

namespace webhooks {

namespace {

constexpr const char* kTypeHint = "Use 1 to 255 of A-Z a-z 0-9 _ . : / -, as in 'invoice.paid'.";

bool is_type_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= '-' && c <= ':') || (c >= 'A' && c <= 'Z') || c == '_';
}

void check_characters(std::string_view name, std::string_view text, const char* hint) {
  const auto* bad = std::ranges::find_if_not(text, is_type_character);
  if (bad == text.end()) return;
  const char* what = *bad == ' ' ? " has a space" : " has a character that is not allowed";
  throw Refusal(std::string(name) + what + " at byte " + std::to_string(bad - text.begin() + 1), hint);
}

}  // namespace

void check_text(std::string_view name, std::string_view value) {
  if (value.empty())
    throw Refusal(std::string(name) + " is empty", "Give it 1 to 255 bytes, or leave it out.");
  if (value.size() > kMaxText) {
    throw Refusal(std::string(name) + " is too long: " + std::to_string(value.size()) + " bytes",
                  "Use at most 255 bytes.");
  }
  if (std::ranges::any_of(value, is_control)) {
    throw Refusal(std::string(name) + " contains a control character", "Remove any line end or tab from it.");
  }
}

void check_type(std::string_view type) {
  if (type.empty()) throw Refusal("type is empty", kTypeHint);
  check_text("type", type);
  check_characters("type", type, kTypeHint);
}

void check_pattern(std::string_view pattern) {
  const char* hint = "Give an exact type such as 'invoice.paid', a prefix such as 'invoice.*', or '*'.";
  if (pattern.empty()) throw Refusal("an event type is empty", hint);
  check_text("an event type", pattern);
  if (pattern == "*" || pattern.ends_with(".*")) pattern.remove_suffix(1);
  check_characters("an event type", pattern, hint);
}

bool pattern_matches(std::string_view pattern, std::string_view type) {
  return pattern.ends_with('*') ? type.starts_with(pattern.substr(0, pattern.size() - 1)) : pattern == type;
}

}  // namespace webhooks
