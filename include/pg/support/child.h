#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

namespace webhooks::pg {

// A child process in its own group, joined to us by a socket that never blocks and by nothing else.
class Child {
 public:
  // The child finds the socket at `descriptor`. Throws std::system_error.
  Child(const char* const* argv, const char* const* environment, int descriptor);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();  // kills the group and reaps

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] int socket() const { return socket_; }

  // The bytes moved, which may be none; nothing once the child has closed its end.
  [[nodiscard]] std::optional<std::size_t> read(std::span<char> space) const;
  [[nodiscard]] std::optional<std::size_t> write(std::string_view bytes) const;

  // Nothing while it runs; 128 and more for a signal.
  [[nodiscard]] std::optional<int> exit_code() const;

 private:
  pid_t pid_ = 0;
  int socket_ = -1;
};

}  // namespace webhooks::pg
