// The sender: the only part of the extension that talks to the network. A worker or a backend starts
// it with a socket at descriptor 0, and it lives until that socket closes. It logs nothing.

#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <utility>

#include "core/messages.h"
#include "sender/confinement.h"
#include "sender/router.h"
#include "sender/system_files.h"
#include "sender/trains.h"
#include "sender/transport.h"

namespace webhooks::sender {
namespace {

constexpr Micros kTidyInterval = 2 * kSecond;
constexpr unsigned kTidiesPerTrim = 15;

// Where PostgreSQL is process 1, it adopts a sender whose parent has ended. If that sender then died by a
// signal, PostgreSQL would take it for a crashed backend and restart. So the sender exits with 1 instead.
void exit_on_fatal_signals() {
  static char spare_stack[1 << 16];
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_DISABLE) != 0) {
    stack = {spare_stack, 0, sizeof spare_stack};
    sigaltstack(&stack, nullptr);
  }
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGUSR1,
                           SIGSEGV, SIGUSR2, SIGALRM, SIGTERM, SIGXCPU, SIGXFSZ, SIGSYS}) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if ((action.sa_flags & SA_SIGINFO) != 0) continue;  // a sanitizer's, which reports and then exits
    action.sa_handler = [](int) { _exit(1); };
    action.sa_flags = SA_ONSTACK;
    sigaction(number, &action, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
}

void set_limits() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
#ifdef __GLIBC__
  // Handing each large body back to the kernel costs more than encrypting it. tidy() trims instead.
  mallopt(M_MMAP_THRESHOLD, 8 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_MXFAST, 0);  // every request takes large buffers, and each would merge the fast bins again
#endif
}

bool would_block() { return errno == EAGAIN || errno == EINTR; }

class Sender {
 public:
  explicit Sender(event_base* loop)
      : loop_(loop),
        transport_(loop,
                   [this](const Result& result) {
                     encode(outgoing_, result);
                     trains_.finished(result);
                   }),
        router_(loop, transport_, [this] { return outdated(); }),
        trains_(
            loop, [this](const Request& request) { start(request, nullptr); },
            [this](const Result& result) { encode(outgoing_, result); }),
        readable_(loop, kSenderSocket, EV_READ, [this] { receive(); }),
        writable_(loop, kSenderSocket, EV_WRITE, [] {}),
        tidy_timer_(loop, [this] { tidy(); }) {}

  [[noreturn]] void run() {
    encode(outgoing_, Hello{WEBHOOKS_VERSION, confine(SystemFiles::paths())});
    readable_.watch(true);
    tidy_timer_.fire_in(kTidyInterval);
    while (true) {
      trains_.advance();
      flush();
      transport_.start_handshake();
      if (event_base_loop(loop_, EVLOOP_ONCE) < 0) _exit(1);
    }
  }

 private:
  void receive() {
    const std::span<char> space = inbox_.space();
    const ssize_t count = recv(kSenderSocket, space.data(), space.size(), MSG_DONTWAIT);
    if (count < 0 && would_block()) return;
    if (count <= 0) _exit(count == 0 || errno == ECONNRESET ? 0 : 1);
    inbox_.filled(static_cast<std::size_t>(count));
    quiet_ = false;
    while (const auto message = inbox_.next_to_sender()) {
      if (!greeted_ && !std::holds_alternative<Hello>(*message)) _exit(1);
      std::visit([this](const auto& content) { handle(content); }, *message);
    }
  }

  void handle(const Hello& hello) {
    if (hello.version != WEBHOOKS_VERSION) _exit(1);
    greeted_ = true;
  }

  void handle(const Configure& settings) {
    transport_.configure(settings);
    router_.configure(settings);
  }

  void handle(const Check& check) {
    router_.check(check, [this](const Verdict& verdict) { encode(outgoing_, verdict); });
  }

  void handle(const Recall& /*recall*/) { trains_.recall(); }

  void handle(const Request& request) {
    if (trains_.admit(request)) start(request, inbox_.take_large_buffer());
  }

  void start(const Request& request, std::unique_ptr<char[]> large_buffer) {
    // The transfer may end, and free a large buffer, inside route(); the request is not read after that.
    router_.route(request, transport_.accept(request, std::move(large_buffer)));
  }

  // Whether a system file has changed. The first time that it has, this tells the other end, which then
  // replaces this process.
  bool outdated() {
    if (!outdated_ && system_files_.changed()) {
      outdated_ = true;
      encode(outgoing_, Outdated{});
    }
    return outdated_;
  }

  void flush() {
    if (outgoing_.empty()) return;
    const ssize_t count = send(kSenderSocket, outgoing_.data(), outgoing_.size(), MSG_DONTWAIT);
    if (count < 0 && !would_block()) _exit(errno == EPIPE || errno == ECONNRESET ? 0 : 1);
    if (count > 0) outgoing_.erase(0, static_cast<std::size_t>(count));
    writable_.watch(!outgoing_.empty());
  }

  void tidy() {
    transport_.tidy();
    router_.tidy();
    tidy_timer_.fire_in(kTidyInterval);
    if (greeted_) outdated();
#ifdef __GLIBC__
    // Memory is returned under steady load too, or the process would stay as large as at its busiest moment.
    const bool idle = std::exchange(quiet_, true) && transport_.idle();
    if (idle || ++tidies_ % kTidiesPerTrim == 0) malloc_trim(0);
#endif
  }

  event_base* loop_;
  Inbox inbox_;
  std::string outgoing_;
  Transport transport_;
  Router router_;
  Trains trains_;
  Watcher readable_;
  Watcher writable_;
  Watcher tidy_timer_;
  SystemFiles system_files_;
  unsigned tidies_ = 0;
  bool greeted_ = false;
  bool outdated_ = false;
  bool quiet_ = true;  // nothing has come since the last tidy()
};

}  // namespace
}  // namespace webhooks::sender

int main() {
  using namespace webhooks::sender;
  exit_on_fatal_signals();
  set_limits();
  // These read their configuration files, so they come before confinement.
  if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || ares_library_init(ARES_LIB_INIT_ALL) != 0)
    return 1;
  try {
    Sender(allocated(event_base_new())).run();
  } catch (const std::exception&) {
    _exit(1);
  }
}
