#pragma once

#include <algorithm>
#include <cstdio>
#include <string>

#include "core/encoding.h"

namespace webhooks::server {

// Writes one line to standard error. Nothing of a request may go into it.
inline void log(std::string line) {
  std::ranges::replace_if(line, is_control, ' ');
  line = std::string(trimmed(line)) + '\n';
  std::fputs(line.c_str(), stderr);
}

}  // namespace webhooks::server
