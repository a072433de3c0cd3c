#pragma once

#include <string>

namespace webhooks::pg {

enum class FileKind { kPublic, kSecret };

// A small file that `setting` names. A secret one must be closed to other users. Throws Error.
std::string read_file(const char* setting, const std::string& path, FileKind kind);

}  // namespace webhooks::pg
