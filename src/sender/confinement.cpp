#include "sender/confinement.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

// On i386, s390x and older POWER systems the C library may open a socket through socketcall(), whose
// arguments are in memory, where seccomp cannot check them. This replaces its function, for libcurl and
// c-ares too, with the direct system call.
extern "C" [[gnu::visibility("default")]] int socket(int domain, int type, int protocol) noexcept {
  return static_cast<int>(syscall(SYS_socket, domain, type, protocol));
}

namespace webhooks::sender {
namespace {

// No architecture has all of these.
constexpr const char* kHarmlessCalls[] = {
    // Descriptors that are already open
    "read", "readv", "pread64", "write", "writev", "lseek", "_llseek", "close", "fstat", "fstat64",
    // Sockets
    "connect", "shutdown", "send", "sendto", "sendmsg", "recv", "recvfrom", "recvmsg", "getsockopt",
    "setsockopt", "getsockname", "getpeername",
    // Waiting
    "poll", "ppoll", "ppoll_time64", "epoll_ctl", "epoll_wait", "epoll_pwait", "epoll_pwait2", "eventfd2",
    "pipe", "pipe2", "futex", "futex_time64", "sched_yield", "nanosleep", "clock_nanosleep",
    "clock_nanosleep_time64", "restart_syscall",
    // Memory
    "brk", "mmap", "mmap2", "mremap", "munmap", "mprotect", "madvise",
    // Questions that change nothing
    "stat", "stat64", "newfstatat", "fstatat64", "statx", "access", "faccessat", "readlink", "readlinkat",
    "clock_gettime", "clock_gettime64", "gettimeofday", "time", "getrandom", "getpid", "gettid", "getuid",
    "geteuid", "getgid", "getegid", "getuid32", "geteuid32", "getgid32", "getegid32", "getrlimit",
    "ugetrlimit", "uname", "sysinfo",
    // Its own signals and its end
    "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigreturn", "sigaltstack", "exit", "exit_group"};

// A sanitizer reads the process's own map and code to write its report.
#if defined(__SANITIZE_ADDRESS__)
constexpr bool kSanitized = true;
#elif defined(__has_feature)
constexpr bool kSanitized = __has_feature(address_sanitizer);
#else
constexpr bool kSanitized = false;
#endif

bool restrict_files(std::vector<const char*> readable) {
  if (kSanitized) readable.insert(readable.end(), {"/proc/self", "/proc/self/exe", "/usr/lib"});

  landlock_ruleset_attr handled{};
  handled.handled_access_fs = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;  // all that the first Landlock knows
  const auto ruleset = static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0));
  if (ruleset < 0) return false;
  for (const char* path : readable) {
    const landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_READ_FILE, open(path, O_PATH | O_CLOEXEC)};
    if (rule.parent_fd < 0) continue;
    syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
    close(rule.parent_fd);
  }
  const bool restricted = syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
  close(ruleset);
  return restricted;
}

scmp_arg_cmp equals(unsigned argument, std::uint64_t value) { return {argument, SCMP_CMP_EQ, value, 0}; }

scmp_arg_cmp masked(unsigned argument, std::uint64_t mask, std::uint64_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}

// libseccomp allows socketcall() wherever it allows socket(), and that would open Unix sockets too.
bool deny_socketcall() {
  constexpr int kOpenSocket = 1;  // SYS_SOCKET
  const CallFilter filter(seccomp_init(SCMP_ACT_ALLOW));
  return filter &&
         seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(EPERM), SCMP_SYS(socketcall), 1,
                          equals(0, kOpenSocket)) == 0 &&
         seccomp_load(filter.get()) == 0;
}

bool restrict_calls() {
  const CallFilter filter = allowed_calls(seccomp_arch_native());
  const bool has_socketcall = SCMP_SYS(socketcall) >= 0;
  return filter && (!has_socketcall || deny_socketcall()) && seccomp_load(filter.get()) == 0;
}

}  // namespace

CallFilter allowed_calls(std::uint32_t architecture) {
  // Other calls fail rather than kill the process, because libraries probe for features and do without them.
  CallFilter filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)));
  if (!filter || seccomp_arch_remove(filter.get(), SCMP_ARCH_NATIVE) != 0 ||
      seccomp_arch_add(filter.get(), architecture) != 0) {
    return nullptr;
  }
  bool complete = true;
  const auto allow = [&](const char* name, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    const int call = seccomp_syscall_resolve_name(name);
    // Other negative numbers are libseccomp's own, for calls that it translates: socket calls on ppc64le,
    // s390x and i386, for instance.
    if (call == __NR_SCMP_ERROR) return;
    complete &= seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, conditions.size(),
                                       conditions.begin()) == 0;
  };

  for (const char* name : kHarmlessCalls) allow(name);
  for (const int family : {AF_INET, AF_INET6}) {
    for (const int type : {SOCK_STREAM, SOCK_DGRAM})
      allow("socket", {equals(0, family), masked(1, 0xf, type)});
  }
  constexpr int kChanges = O_ACCMODE | O_CREAT | O_TRUNC;
  allow("open", {masked(1, kChanges, O_RDONLY)});
  allow("openat", {masked(2, kChanges, O_RDONLY)});
  // Not F_SETOWN or FIOSETOWN, which have the kernel signal another process.
  for (const int command : {F_GETFD, F_SETFD, F_GETFL, F_SETFL}) {
    allow("fcntl", {equals(1, command)});
    allow("fcntl64", {equals(1, command)});
  }
  for (const int request : {FIONBIO, FIONREAD}) allow("ioctl", {equals(1, request)});
  allow("prlimit64", {equals(0, 0), equals(2, 0)});  // reads its own limits
  allow("tgkill", {equals(0, getpid())});            // abort()
  return complete ? std::move(filter) : nullptr;
}

std::string confine(const std::vector<const char*>& readable_files) {
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return "";
  std::string in_force = "no_new_privs";
  if (restrict_files(readable_files)) in_force += ",landlock";
  if (restrict_calls()) in_force += ",seccomp";
  return in_force;
}

}  // namespace webhooks::sender
