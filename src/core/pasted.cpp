#include "core/pasted.h"

#include <algorithm>
#include <utility>

#include "core/encoding.h"

namespace webhooks {
namespace {

// First and last of each range: Unicode's White_Space and Default_Ignorable_Code_Point characters, and its
// controls, beyond ASCII. UTF-8 sorts as code points do, so nothing needs decoding.
constexpr std::pair<std::string_view, std::string_view> kInvisible[] = {
    {"\u0080", "\u00a0"}, {"\u00ad", "\u00ad"},        {"\u034f", "\u034f"}, {"\u061c", "\u061c"},
    {"\u115f", "\u1160"}, {"\u1680", "\u1680"},        {"\u17b4", "\u17b5"}, {"\u180b", "\u180f"},
    {"\u2000", "\u200f"}, {"\u2028", "\u202f"},        {"\u205f", "\u206f"}, {"\u3000", "\u3000"},
    {"\u3164", "\u3164"}, {"\ufe00", "\ufe0f"},        {"\ufeff", "\ufeff"}, {"\uffa0", "\uffa0"},
    {"\ufff0", "\ufffb"}, {"\U000e0000", "\U000e0fff"}};

// The size of the invisible character that the text starts with, or 0.
std::size_t invisible_prefix(std::string_view text) {
  for (const auto& [first, last] : kInvisible) {
    const std::string_view start = text.substr(0, first.size());
    if (start.size() == first.size() && start >= first && start <= last) return start.size();
  }
  return 0;
}

std::size_t invisible_suffix(std::string_view text) {
  for (std::size_t size = 2; size <= std::min<std::size_t>(4, text.size()); ++size) {
    if (invisible_prefix(text.substr(text.size() - size)) == size) return size;
  }
  return 0;
}

}  // namespace

std::string_view trim_pasted(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    text = trimmed(text);
    text.remove_prefix(invisible_prefix(text));
    text.remove_suffix(invisible_suffix(text));
  }
  return text;
}

bool has_invisible_character(std::string_view text) {
  while (!text.empty() && invisible_prefix(text) == 0) text.remove_prefix(1);
  return !text.empty();
}

bool is_quoted(std::string_view text) {
  constexpr std::pair<std::string_view, std::string_view> kQuotes[] = {
      {"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}};
  return text.size() > 1 && std::ranges::any_of(kQuotes, [&](const auto& marks) {
           return text.starts_with(marks.first) && text.ends_with(marks.second);
         });
}

}  // namespace webhooks
