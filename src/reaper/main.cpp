// webhooks_reaper PROGRAM [ARGUMENT]...: runs a command, and outlives every process that the command starts.
//
// An orphan normally passes to process 1. In a container that is often the postmaster, which restarts the
// server when any child of its own dies by a signal or exits with more than 1. So this program adopts the
// command's orphans, and always exits with 0 itself.
//
// Standard output is a socket, which the command shares. When the command ends, or the socket's other end is
// closed, everything that the command started is killed. The last byte on the socket is the command's exit
// code, or 128 plus the signal that ended it.

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <string>

namespace {

constexpr unsigned char kCannotRun = 127;  // as a shell reports it

// The command gets a session of its own, so that its `kill 0` does not reach this program.
pid_t start(char** argv) {
  const pid_t pid = fork();
  if (pid != 0) return pid;
  setsid();
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execv(argv[0], argv);
  _exit(kCannotRun);
}

// Leaves the command unreaped, so that its id still names its process group afterwards.
unsigned char wait_for(pid_t command, int child_signals) {
  for (;;) {
    siginfo_t ended{};
    waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid == command) return ended.si_status + (ended.si_code == CLD_EXITED ? 0 : 128);
    if (ended.si_pid != 0) {
      waitpid(ended.si_pid, nullptr, 0);
      continue;
    }
    std::array<pollfd, 2> watched{{{STDOUT_FILENO, POLLRDHUP, 0}, {child_signals, POLLIN, 0}}};
    poll(watched.data(), watched.size(), -1);
    signalfd_siginfo signal{};
    if (watched[0].revents != 0 || read(child_signals, &signal, sizeof signal) < 0) return 128 + SIGKILL;
  }
}

// /proc may belong to an outer PID namespace, where the numbers differ from those that kill() takes. A signal
// that is sent through the process's folder needs no number.
void kill_children() {
  std::ifstream children("/proc/thread-self/children");
  for (std::string pid; children >> pid;) {
    const int folder = open(("/proc/" + pid).c_str(), O_RDONLY | O_DIRECTORY);
    syscall(SYS_pidfd_send_signal, folder, SIGKILL, nullptr, 0);
    close(folder);
  }
}

}  // namespace

int main(int argc, char** argv) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  const int child_signals = signalfd(-1, &signals, SFD_CLOEXEC);
  const bool ready = argc > 1 && child_signals >= 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;

  unsigned char code = kCannotRun;
  if (const pid_t command = ready ? start(argv + 1) : -1; command > 0) {
    code = wait_for(command, child_signals);
    kill(-command, SIGKILL);
  }
  kill_children();
  send(STDOUT_FILENO, &code, 1, MSG_NOSIGNAL);
  shutdown(STDOUT_FILENO, SHUT_WR);
  // Each death may bring new orphans. One that cannot be killed, such as another user's, is waited for.
  while (wait(nullptr) > 0) {
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    kill_children();
  }
  return 0;
}
