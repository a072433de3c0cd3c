#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace webhooks::sender {

// The only files that the sender reads: those of name resolution, and the system's authorities.
//
// Landlock grants access to the inode that a path had at the start, so a file that is replaced by a rename
// cannot be read at all. Most of the files are also parsed only once. A change therefore takes a new process.
class SystemFiles {
 public:
  static std::vector<const char*> paths();

  // Whether one has changed since this object was made.
  [[nodiscard]] bool changed() const { return versions() != versions_; }

 private:
  using Versions = std::vector<std::array<std::int64_t, 5>>;
  static Versions versions();

  Versions versions_ = versions();
};

}  // namespace webhooks::sender
