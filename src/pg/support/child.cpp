#include "pg/support/child.h"

#include <dlfcn.h>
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

// The children that must be killed. A FATAL exit runs no destructor, so an exit hook finds them here.
std::vector<pid_t> to_kill;

void kill_and_reap(pid_t pid) {
  kill(-pid, SIGKILL);
  while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void kill_all(int /*code*/, Datum /*arg*/) {
  std::ranges::for_each(std::exchange(to_kill, {}), kill_and_reap);
}

// webhooks_reaper does not exit while it has a child that it cannot kill. So this waits only briefly, and
// leaves the rest to a later call.
void reap_soon(pid_t pid) {
  static std::vector<pid_t> lingering;
  const auto reaped = [](pid_t child) { return waitpid(child, nullptr, WNOHANG) != 0; };
  std::erase_if(lingering, reaped);
  for (int waited_ms = 0; waited_ms < 50; ++waited_ms) {
    if (reaped(pid)) return;
    pg_usleep(1000);
  }
  lingering.push_back(pid);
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

std::string program_path(std::string_view name) {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&program_path), &library);
  std::string path = library.dli_fname;
  return path.replace(path.rfind('/') + 1, std::string::npos, name);
}

Child::Child(const char* const* argv, const char* const* environment, int descriptor, Ending ending)
    : ending_(ending) {
  static bool registered = false;
  if (!std::exchange(registered, true)) call([] { on_proc_exit(kill_all, 0); });

  const auto failure = [&](int error) {
    return std::system_error(error, std::generic_category(), std::string("could not start ") + argv[0]);
  };
  to_kill.reserve(to_kill.size() + 1);  // nothing may fail once the child runs
  std::array<int, 2> pair{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair.data()) != 0) throw failure(errno);
  const int error = spawn(pid_, argv, environment, pair[1], descriptor);
  close(pair[1]);
  if (error != 0) {
    close(pair[0]);
    throw failure(error);
  }
  socket_ = pair[0];
  if (ending == Ending::kKilled) to_kill.push_back(pid_);
  const int buffer = 4 * 1024 * 1024;  // the kernel grants what it allows
  setsockopt(socket_, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer);
}

Child::~Child() {
  close(socket_);
  if (ending_ == Ending::kByItself) reap_soon(pid_);
  if (std::erase(to_kill, pid_) > 0) kill_and_reap(pid_);
}

std::optional<std::size_t> Child::read(std::span<char> space) const {
  return moved(recv(socket_, space.data(), space.size(), MSG_DONTWAIT));
}

std::optional<std::size_t> Child::write(std::string_view bytes) const {
  return moved(send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
}

}  // namespace webhooks::pg
