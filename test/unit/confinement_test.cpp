#include "sender/confinement.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>

namespace webhooks::sender {
namespace {

// Each act runs in a child, against this test's own files, socket and processes: once unconfined, to
// show that it can work here, and once confined.
class Confinement : public testing::Test {
 protected:
  using Act = std::function<bool()>;
  enum Outcome { kDone, kDenied, kNotInForce };

  Confinement() {
    std::ofstream(secret_) << "secret";
    std::ofstream(readable_) << "public";
  }
  ~Confinement() override { std::filesystem::remove_all(folder_); }

  Outcome run(const Act& act, const char* protection) {
    const pid_t child = fork();
    if (child == 0) {
      // A process to act on. It ends with the child, which once confined could not stop it.
      int alive[2];
      if (pipe2(alive, O_CLOEXEC) != 0) abort();
      if ((bystander_ = fork()) == 0) {
        close(alive[1]);
        _exit(static_cast<int>(read(alive[0], alive, 1)));
      }
      if (protection != nullptr && confine({readable_.c_str()}).find(protection) == std::string::npos) {
        _exit(kNotInForce);
      }
      _exit(act() ? kDone : kDenied);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFEXITED(status));
    return static_cast<Outcome>(WEXITSTATUS(status));
  }

  void expect_denied(const char* protection, const Act& act) {
    const Outcome confined = run(act, protection);
    if (confined == kNotInForce) GTEST_SKIP() << "this kernel has no " << protection;
    EXPECT_EQ(confined, kDenied);
    EXPECT_EQ(run(act, nullptr), kDone);
  }

  std::string folder_ = mkdtemp((testing::TempDir() + "confinement.XXXXXX").data());
  std::string secret_ = folder_ + "/secret";
  std::string readable_ = folder_ + "/readable";
  pid_t bystander_ = 0;
};

TEST_F(Confinement, LeavesWhatTheSenderNeeds) {
  const auto act = [&] {
    return open(readable_.c_str(), O_RDONLY) >= 0 && socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0) >= 0 &&
           socket(AF_INET, SOCK_DGRAM, 0) >= 0;
  };
  EXPECT_EQ(run(act, "no_new_privs"), kDone);
}

TEST_F(Confinement, ReadsNoOtherFile) {
  expect_denied("landlock", [&] { return open(secret_.c_str(), O_RDONLY) >= 0; });
  expect_denied("landlock", [&] { return open(folder_.c_str(), O_RDONLY | O_DIRECTORY) >= 0; });
  expect_denied("landlock", [&] {
    return open(("/proc/" + std::to_string(bystander_) + "/environ").c_str(), O_RDONLY) >= 0;
  });
}

TEST_F(Confinement, ChangesNoFile) {
  expect_denied("seccomp", [&] { return open(readable_.c_str(), O_WRONLY) >= 0; });
  expect_denied("seccomp", [&] { return open(readable_.c_str(), O_RDONLY | O_TRUNC) >= 0; });
  expect_denied("seccomp", [&] { return open((folder_ + "/new").c_str(), O_RDONLY | O_CREAT, 0600) >= 0; });
  expect_denied("seccomp", [&] { return chmod(secret_.c_str(), 0644) == 0; });
  expect_denied("seccomp", [&] { return unlink(secret_.c_str()) == 0; });
}

TEST_F(Confinement, OpensNoUnixSocket) {
  sockaddr_un address{AF_UNIX, {}};
  (folder_ + "/socket").copy(address.sun_path, sizeof address.sun_path - 1);
  const auto* name = reinterpret_cast<const sockaddr*>(&address);
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  ASSERT_EQ(bind(listener, name, sizeof address), 0);
  ASSERT_EQ(listen(listener, 4), 0);
  expect_denied("seccomp",
                [&] { return connect(socket(AF_UNIX, SOCK_STREAM, 0), name, sizeof address) == 0; });
  expect_denied("seccomp", [] {
    int pair[2];
    return socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) == 0;
  });
  close(listener);
}

TEST_F(Confinement, RunsNoProgram) {
  expect_denied("seccomp", [] {
    return execl("/proc/self/exe", "test", "--gtest_list_tests", "--gtest_filter=", nullptr) == 0;
  });
  expect_denied("seccomp", [] { return fork() >= 0; });
}

TEST_F(Confinement, SignalsNoOtherProcess) {
  expect_denied("seccomp", [&] { return kill(bystander_, SIGCONT) == 0; });
  expect_denied("seccomp", [&] { return tgkill(bystander_, bystander_, SIGCONT) == 0; });
  expect_denied("seccomp", [&] { return sigqueue(bystander_, SIGCONT, {}) == 0; });
  expect_denied("seccomp", [&] { return fcntl(socket(AF_INET, SOCK_DGRAM, 0), F_SETOWN, bystander_) == 0; });
}

TEST_F(Confinement, TracesNoOtherProcess) {
  expect_denied("seccomp", [&] { return ptrace(PTRACE_SEIZE, bystander_, nullptr, nullptr) == 0; });
  expect_denied("seccomp", [&] {
    const iovec byte{folder_.data(), 1};
    return process_vm_readv(bystander_, &byte, 1, &byte, 1, 0) == 1;
  });
}

// libseccomp gives a negative number to a call that this machine lacks or reaches through socketcall().
TEST(AllowedCalls, IncludeThoseThatLibseccompTranslates) {
  const std::pair<std::uint32_t, std::vector<std::string>> needed[] = {
      {SCMP_ARCH_PPC64LE, {"socket", "connect", "send", "recv", "sendto", "_llseek"}},
      {SCMP_ARCH_S390X, {"socket", "connect", "socketcall", "sendto", "sigreturn"}},
      {SCMP_ARCH_X86, {"socket", "connect", "socketcall", "mmap2", "fcntl64"}}};
  for (const auto& [architecture, calls] : needed) {
    const CallFilter filter = allowed_calls(architecture);
    const int listing = memfd_create("filter", 0);
    ASSERT_EQ(seccomp_export_pfc(filter.get(), listing), 0);
    std::string text(1 << 16, '\0');
    text.resize(pread(listing, text.data(), text.size(), 0));
    close(listing);
    for (const std::string& call : calls) EXPECT_TRUE(text.find('"' + call + '"') != text.npos) << call;
    EXPECT_EQ(text.find("\"execve\""), text.npos);
  }
}

}  // namespace
}  // namespace webhooks::sender
