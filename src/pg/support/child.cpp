#include "pg/support/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "pg/support/guard.h"

namespace webhooks::pg {

namespace {

// A FATAL exit runs no destructor, and a server that is PID 1 would take an orphan's death for a crash.
std::array<pid_t, 64> living;

void end(pid_t& pid) {
  kill(-pid, SIGKILL);
  while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
  pid = 0;
}

void end_all(int /*code*/, Datum /*arg*/) {
  for (pid_t& pid : living) {
    if (pid != 0) end(pid);
  }
}

int spawn(pid_t& pid, const char* const* argv, const char* const* environment, int socket, int descriptor) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, descriptor);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
#ifdef __SANITIZE_ADDRESS__
    if (standard == STDERR_FILENO) continue;  // reports belong in the server's log
#endif
    if (standard != descriptor) posix_spawn_file_actions_addopen(&files, standard, "/dev/null", O_RDWR, 0);
  }
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  // The server signals whole process groups, and blocks or ignores signals that a program expects.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const int error = posix_spawn(&pid, argv[0], &files, &attributes, const_cast<char* const*>(argv),
                                const_cast<char* const*>(environment));
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

std::optional<std::size_t> moved(ssize_t count) {
  if (count > 0) return count;
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  return std::nullopt;
}

}  // namespace

Child::Child(const char* const* argv, const char* const* environment, int descriptor) {
  static bool registered = false;
  if (!std::exchange(registered, true)) call([] { on_proc_exit(end_all, 0); });

  const auto failure = [&](int error) {
    return std::system_error(error, std::generic_category(), std::string("could not start ") + argv[0]);
  };
  auto* place = std::ranges::find(living, 0);
  if (place == living.end()) throw failure(EAGAIN);
  std::array<int, 2> pair{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair.data()) != 0) throw failure(errno);
  const int error = spawn(pid_, argv, environment, pair[1], descriptor);
  close(pair[1]);
  if (error != 0) {
    close(pair[0]);
    throw failure(error);
  }
  socket_ = pair[0];
  *place = pid_;
  const int buffer = 4 * 1024 * 1024;  // the kernel grants what it allows
  setsockopt(socket_, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer);
}

Child::~Child() {
  close(socket_);
  if (auto* place = std::ranges::find(living, pid_); place != living.end()) end(*place);
}

std::optional<std::size_t> Child::read(std::span<char> space) const {
  return moved(recv(socket_, space.data(), space.size(), MSG_DONTWAIT));
}

std::optional<std::size_t> Child::write(std::string_view bytes) const {
  return moved(send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
}

std::optional<int> Child::exit_code() const {
  siginfo_t info{};
  // Unreaped, its pid cannot pass to another process before the destructor signals it.
  if (waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return std::nullopt;
  return info.si_status + (info.si_code == CLD_EXITED ? 0 : 128);
}

}  // namespace webhooks::pg
