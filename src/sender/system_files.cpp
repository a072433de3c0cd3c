#include "sender/system_files.h"

#include <sys/stat.h>

#include <string_view>

#include "sender/tls.h"

namespace webhooks::sender {
namespace {

constexpr const char* kHosts = "/etc/hosts";
// Without it, c-ares 1.18 would quietly use query ids that can be guessed.
constexpr const char* kRandom = "/dev/urandom";

}  // namespace

std::vector<const char*> SystemFiles::paths() {
  return {kRandom, kHosts, "/etc/resolv.conf", "/etc/nsswitch.conf", system_ca_file()};
}

SystemFiles::Versions SystemFiles::versions() {
  Versions versions;
  for (const std::string_view path : paths()) {
    struct stat file {};
    stat(path.data(), &file);
    // These two are read anew at each use, so a write in place needs no new process.
    if (path == kHosts || path == kRandom) file.st_mtim = {}, file.st_size = 0;
    versions.push_back({static_cast<std::int64_t>(file.st_dev), static_cast<std::int64_t>(file.st_ino),
                        file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec});
  }
  return versions;
}

}  // namespace webhooks::sender
