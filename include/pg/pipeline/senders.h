#pragma once

#include "core/attempt.h"
#include "pg/pipeline/sender_link.h"
#include "pg/pipeline/waiter.h"
#include "pg/shared/memory.h"

namespace webhooks::pg {

// The worker's sender processes. Each host normally belongs to one of them. At full speed a busy host is
// shared among them, and a lone sender gets a second one for as long as that lasts.
//
// A sender that dies is replaced. A host that had a request in flight at two deaths is a suspect. Suspects go
// one at a time through a sender of their own, so that a third death can be blamed on that host alone.
class Senders {
 public:
  // Called with each attempt that has ended, and whether its sender was lost. Unless its host is to blame for
  // that, its failure is kLocal, which uses no attempt.
  using Done = std::function<void(AttemptPtr, bool)>;

  explicit Senders(Done done) : done_(std::move(done)) {}

  void configure(int count, Configure configure);
  // Starts, retires and checks on processes. Returns how soon to call again.
  Micros tend();

  [[nodiscard]] bool ready() const;
  // False when the attempt's host must wait for another suspect.
  bool admits(const Attempt& attempt);
  void send(AttemptPtr attempt, Request request);
  void recall();
  void flush();
  void receive();

  // Sleeps until a sender has something, the latch is set or the time is up.
  void wait(Micros timeout) { waiter_.wait(links(), timeout); }
  void describe(WorkerStatus& status) const;

 private:
  // All times here are on the steady clock, so that a step of the wall clock makes no sender seem to hang.
  struct Process {
    std::unique_ptr<SenderLink> link;
    std::unordered_map<std::uint64_t, AttemptPtr> in_flight;
    Micros started_at = kLongAgo;
    Micros restart_at = kLongAgo;

    [[nodiscard]] bool greeted() const { return link && link->hello(); }
  };

  // Outdated senders finish their requests here, beside those that replace them.
  static constexpr std::size_t kRetiring = 8;
  std::span<Process> retiring() { return std::span(processes_).subspan(kMaxSenders, kRetiring); }
  void retire(Process& process, Micros now);

  [[nodiscard]] std::vector<const SenderLink*> links() const;
  Process& isolation() { return processes_.back(); }
  [[nodiscard]] std::size_t in_service(Micros now) const;
  Process& usual_sender(Host& host, Micros now);
  Process& choose(const Attempt& attempt);
  void start(Process& process, Micros now);
  void lose(Process& process, const std::string& cause, Micros now);

  Done done_;
  Waiter waiter_;
  std::size_t count_ = 0;
  Configure configure_;
  std::array<Process, kMaxSenders + kRetiring + 1> processes_;
  std::uint64_t last_id_ = 0;
  Micros shared_at_ = kLongAgo;  // when a host was last worth sharing
  Micros checked_at_ = kLongAgo;
  int restarts_ = 0;
  std::string problem_;
};

}  // namespace webhooks::pg
