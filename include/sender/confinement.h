#pragma once

#include <string>
#include <vector>

namespace webhooks::sender {

// For good, leaves the process with IP sockets, its open descriptors and the given files to read, as
// far as the kernel can enforce that. Returns the protections in force, comma-separated.
std::string confine(const std::vector<const char*>& readable_files);

}  // namespace webhooks::sender
