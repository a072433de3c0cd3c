#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace webhooks {

// The start of any bytes as valid UTF-8 of at most `limit` bytes. U+FFFD stands for each byte that is not
// UTF-8, and for each control character but tabs and line ends. Text that is already so comes back unchanged.
std::string excerpt(std::string_view bytes, std::size_t limit);

}  // namespace webhooks
