#pragma once

#include <seccomp.h>

#include <cstdint>
#include <string>
#include <vector>

#include "sender/loop.h"

namespace webhooks::sender {

// Restricts the process, for the rest of its life, to IP sockets, the descriptors that it has open, and
// reading the given files, as far as the kernel can enforce that. Returns the protections in force,
// comma-separated.
std::string confine(const std::vector<const char*>& readable_files);

using CallFilter = Owned<void, seccomp_release>;

// The system calls that confine() leaves, for one of libseccomp's architectures. Null on failure.
CallFilter allowed_calls(std::uint32_t architecture);

}  // namespace webhooks::sender
