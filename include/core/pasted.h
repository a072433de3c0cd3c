#pragma once

// Text that is copied from a web page, a chat or a file brings characters that nobody can see: no-break and
// zero-width spaces, direction marks, byte order marks and the like. These functions take UTF-8.

#include <string_view>

namespace webhooks {

// Removes them from both ends, together with ordinary white space.
std::string_view trim_pasted(std::string_view text);

bool has_invisible_character(std::string_view text);

// Whether it was copied together with the straight or curly quotation marks around it.
bool is_quoted(std::string_view text);

}  // namespace webhooks
