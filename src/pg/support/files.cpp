#include "pg/support/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <iterator>

#include "pg/support/guard.h"

namespace webhooks::pg {

std::string read_file(const char* setting, const std::string& path, FileKind kind) {
  constexpr off_t kMaxSize = 4 << 20;
  const auto fail = [&](const std::string& cause, const char* hint) {
    return Error(ERRCODE_CONFIG_FILE_ERROR, "could not use \"" + path + "\" as " + setting + ": " + cause,
                 hint);
  };
  const char* readable = "Create the file and let the server's user read it.";
  struct stat facts {};
  if (stat(path.c_str(), &facts) != 0) throw fail(strerror(errno), readable);
  if (!S_ISREG(facts.st_mode) || facts.st_size > kMaxSize) {
    throw fail("it is not a regular file of at most 4 MB", "Check the path.");
  }
  // These are the permissions that PostgreSQL demands of ssl_key_file.
  const bool closed = (facts.st_uid == geteuid() && (facts.st_mode & (S_IRWXG | S_IRWXO)) == 0) ||
                      (facts.st_uid == 0 && (facts.st_mode & (S_IWGRP | S_IXGRP | S_IRWXO)) == 0);
  if (kind == FileKind::kSecret && !closed) {
    throw fail("its permissions leave it open to other users",
               "Use chmod 600 if the server's user owns it, or chmod 640 if root does.");
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) throw fail(strerror(errno), readable);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace webhooks::pg
