#include "pg/pipeline/senders.h"

#include "pg/support/clock.h"

namespace webhooks::pg {

namespace {

constexpr int kSuspectAfter = 2;
// A host is shared among senders from this many slots on. With fewer, a second set of connections does not
// pay.
constexpr int kWorthSharing = 16;
constexpr std::size_t kWorthSecondSender = 256;  // requests in flight
constexpr int kRequestsBeforeMove = 128;         // of a host to the second sender
// A host that has had no request for this long has no connection. The second sender stays for as long after
// it was last needed.
constexpr Micros kIdleConnectionLife = kMinute;
constexpr Micros kGrace = 10 * kSecond;  // past a request's own deadline, its sender is taken to hang

Host& host_of(const Attempt& attempt) { return *attempt.dispatch.tenant_host->host; }

}  // namespace

void Senders::configure(int count, Configure configure) {
  count_ = count;
  if (configure == configure_) return;
  configure_ = std::move(configure);
  for (Process& process : processes_) {
    if (process.link) process.link->send(configure_);
  }
}

void Senders::start(Process& process, Micros now) {
  process.started_at = now;
  try {
    process.link = std::make_unique<SenderLink>();
    process.link->send(configure_);
  } catch (const std::system_error& error) {
    lose(process, error.what(), now);
  }
}

void Senders::lose(Process& process, const std::string& cause, Micros now) {
  const bool greeted = process.greeted();
  process.link.reset();
  process.restart_at = process.started_at + (greeted ? kSecond / 10 : kSecond);
  restarts_ += greeted ? 1 : 0;
  if (std::exchange(problem_, cause) != cause || greeted) report(LOG, "webhooks lost a sender: " + cause);

  const bool guilty = greeted && &process == &isolation();
  std::unordered_set<const Host*> struck;
  for (auto& [id, attempt] : std::exchange(process.in_flight, {})) {
    if (greeted && struck.insert(&host_of(*attempt)).second) ++host_of(*attempt).sender_deaths;
    attempt->result.failure = guilty ? Failure::kSenderCrash : Failure::kLocal;
    attempt->result.duration_us = static_cast<std::uint32_t>(now - attempt->sent_at);
    done_(std::move(attempt), true);
  }
}

void Senders::retire(Process& process, Micros now) {
  if (&process >= &retiring().front() && &process <= &retiring().back()) return;
  Process& place = *std::ranges::min_element(
      retiring(), {}, [](const Process& other) { return other.link ? other.started_at : kLongAgo; });
  if (place.link) lose(place, "system files changed again before it had finished its requests", now);
  place = std::exchange(process, {});
  process.restart_at = place.started_at + kSecond / 10;
}

Micros Senders::tend() {
  const Micros now = steady_clock();
  const bool check = checked_at_ + kSecond <= now;
  if (check) checked_at_ = now;
  const auto is_overdue = [&](const auto& entry) {
    return entry.second->sent_at + entry.second->timeout + kGrace < now;
  };
  Micros next = now + kSecond;
  for (Process& process : processes_) {
    if (check && process.link) {
      const bool mute = !process.link->hello() && process.started_at + kGrace < now;
      if (mute || std::ranges::any_of(process.in_flight, is_overdue))
        lose(process, "it stopped answering", now);
    }
    if (&process >= &processes_[in_service(now)]) {
      if (process.in_flight.empty() && (check || &process != &isolation())) process.link.reset();
      continue;
    }
    if (!process.link && process.restart_at <= now) start(process, now);
    if (!process.link) next = std::min(next, process.restart_at);
  }
  return next - now;
}

bool Senders::ready() const {
  return count_ > 0 && std::ranges::all_of(std::span(processes_).first(count_), &Process::greeted);
}

bool Senders::admits(const Attempt& attempt) {
  if (host_of(attempt).sender_deaths < kSuspectAfter) return true;
  const Micros now = steady_clock();
  Process& process = isolation();
  if (!process.link && process.restart_at <= now) start(process, now);
  return process.link &&
         (process.in_flight.empty() || &host_of(*process.in_flight.begin()->second) == &host_of(attempt));
}

std::size_t Senders::in_service(Micros now) const {
  return count_ == 1 && now < shared_at_ + kIdleConnectionLife ? 2 : count_;
}

// A second sender takes every other host. Moving one that has a connection costs a handshake, so that is
// done only once the host has shown itself to be busy.
Senders::Process& Senders::usual_sender(Host& host, Micros now) {
  if (count_ > 1) return processes_[host.number % count_];
  if (processes_[0].in_flight.size() + processes_[1].in_flight.size() >= kWorthSecondSender) shared_at_ = now;
  if (std::exchange(host.sent_at, now) + kIdleConnectionLife < now) host.moves_in = 0;
  if (in_service(now) == 1 || !processes_[1].greeted()) host.moves_in = kRequestsBeforeMove;
  if (host.moves_in > 0 && host.in_flight >= kWorthSharing) --host.moves_in;
  return processes_[host.moves_in == 0 ? host.number % 2 : 0];
}

Senders::Process& Senders::choose(const Attempt& attempt) {
  Host& host = host_of(attempt);
  if (host.sender_deaths >= kSuspectAfter) return isolation();
  Process* chosen = &usual_sender(host, attempt.sent_at);
  Train* train = attempt.dispatch.train.get();
  if (train == nullptr) return *chosen;
  if (train->sender) return processes_[*train->sender];
  if (host.in_flight >= kWorthSharing) {
    shared_at_ = attempt.sent_at;
    for (Process& other : std::span(processes_).first(in_service(shared_at_))) {
      if (other.greeted() && other.in_flight.size() < chosen->in_flight.size()) chosen = &other;
    }
  }
  train->sender = chosen - processes_.data();
  return *chosen;
}

void Senders::send(AttemptPtr attempt, Request request) {
  Process& process = choose(*attempt);
  request.id = ++last_id_;
  process.link->send(request);
  process.in_flight.emplace(request.id, std::move(attempt));
}

void Senders::recall() {
  for (Process& process : processes_) {
    if (!process.in_flight.empty()) process.link->send(Recall{});
  }
  flush();
}

void Senders::flush() {
  for (Process& process : processes_) {
    if (process.link) process.link->flush();
  }
}

void Senders::receive() {
  for (Process& process : processes_) {
    try {
      while (const auto message = process.link ? process.link->receive() : std::nullopt) {
        const auto* result = std::get_if<Result>(&*message);
        auto entry = process.in_flight.extract(result != nullptr ? result->id : 0);
        if (result == nullptr || !entry) throw ProtocolError("it answered what was not asked");
        entry.mapped()->result = *result;
        host_of(*entry.mapped()).sender_deaths = 0;
        done_(std::move(entry.mapped()), false);
      }
    } catch (const ProtocolError& error) {
      lose(process, error.what(), steady_clock());
    }
    if (process.link && process.link->outdated()) retire(process, steady_clock());
  }
}

std::vector<const SenderLink*> Senders::links() const {
  std::vector<const SenderLink*> links;
  for (const Process& process : processes_) {
    if (process.link) links.push_back(process.link.get());
  }
  return links;
}

void Senders::describe(WorkerStatus& status) const {
  status.sender_pids = {};
  auto* pid = status.sender_pids.begin();
  for (const SenderLink* link : links()) {
    const auto& hello = link->hello();
    if (!hello || pid == status.sender_pids.end()) continue;
    *pid++ = link->child().pid();
    set_text(status.confinement, hello->confinement);
  }
  status.sender_restarts = restarts_;
  if (count_ > 0 && !ready()) set_text(status.sender_problem, problem_.empty() ? "starting" : problem_);
}

}  // namespace webhooks::pg
