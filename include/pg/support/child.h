#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace webhooks::pg {

// The path of one of the extension's programs. They lie beside the library, wherever that was loaded from.
std::string program_path(std::string_view name);

// A child process in its own group, joined to us by a socket that never blocks and by nothing else.
//
// Where the postmaster is process 1 it inherits every orphan, and restarts the server if one dies by a signal
// or exits with more than 1. So a child must start no process of its own, unless it is webhooks_reaper.
class Child {
 public:
  enum class Ending {
    kKilled,
    kByItself,  // when the socket closes: killing the reaper would orphan its children
  };

  // The child finds the socket at `descriptor`. Throws std::system_error.
  Child(const char* const* argv, const char* const* environment, int descriptor,
        Ending ending = Ending::kKilled);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();  // ends and reaps it

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] int socket() const { return socket_; }

  // The bytes moved, which may be none; nothing once the child has closed its end.
  [[nodiscard]] std::optional<std::size_t> read(std::span<char> space) const;
  [[nodiscard]] std::optional<std::size_t> write(std::string_view bytes) const;

 private:
  pid_t pid_ = 0;
  int socket_ = -1;
  Ending ending_;
};

}  // namespace webhooks::pg
