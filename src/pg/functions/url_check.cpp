// A backend checks URLs with a sender of its own, which lasts until the transaction ends.

#include <utility>

#include "pg/pipeline/egress_policies.h"
#include "pg/pipeline/sender_link.h"
#include "pg/support/clock.h"
#include "pg/support/datum.h"
#include "pg/support/sleep.h"

extern "C" {
#include <replication/logicalworker.h>
}

namespace webhooks::pg {

namespace {

// Well past the sender's own limit for DNS.
constexpr Micros kDeadline = 10 * kSecond;
// The sender refuses far shorter ones; this only keeps a huge one from being copied to it.
constexpr std::size_t kLongestUrlSent = std::size_t{1} << 16;

class Checker {
 public:
  Verdict ask(const Check& check) {
    if (configured_for_ != GetCurrentStatementStartTimestamp()) configure();
    link_.send(check);
    const Micros deadline = steady_clock() + kDeadline;
    for (;;) {
      link_.flush();
      if (auto answer = link_.receive()) return std::get<Verdict>(std::move(*answer));
      const Micros left = deadline - steady_clock();
      if (left <= 0) throw ProtocolError("the sender process did not answer in time");
      wait_for_socket(link_.child().socket(), link_.writing(), left);
    }
  }

  [[nodiscard]] bool outdated() const { return link_.outdated(); }
  void forget_profiles() { configured_for_ = kLongAgo; }

 private:
  void configure() {
    std::string unreadable_file;  // matters only to a send
    Configure current = load_egress_policies(unreadable_file);
    if (current != configuration_) link_.send(current);
    configuration_ = std::move(current);
    configured_for_ = GetCurrentStatementStartTimestamp();
  }

  SenderLink link_;
  Configure configuration_;
  Micros configured_for_ = kLongAgo;
};

Checker* checker = nullptr;

void end_checker() { delete std::exchange(checker, nullptr); }

Verdict check_url(const Check& check) {
  [[maybe_unused]] static const bool registered = call([] {
    RegisterXactCallback([](XactEvent /*event*/, void* /*arg*/) { end_checker(); }, nullptr);
    return true;
  });
  try {
    if (checker != nullptr) {
      Verdict verdict = checker->ask(check);
      if (!checker->outdated()) return verdict;
      end_checker();
    }
    checker = new Checker;
    return checker->ask(check);
  } catch (const Error&) {
    end_checker();  // or its late answer would be taken for that of the next URL
    throw;
  } catch (const std::exception& error) {
    end_checker();
    throw Error(ERRCODE_SYSTEM_ERROR, std::string("could not check the URL: ") + error.what(),
                "Check that webhooks_sender is installed beside the library, in the same version.");
  }
}

}  // namespace

WEBHOOKS_FUNCTION(verdict) {
  const auto url = text_at(fcinfo, 0);
  Verdict verdict;
  if (url.size() > kLongestUrlSent) {
    verdict.reason = url_too_long().what();
    verdict.hint = url_too_long().hint();
  } else {
    verdict = check_url({std::string(to_utf8(url)), argument<std::string>(fcinfo, 1),
                         argument<std::string>(fcinfo, 2), argument<bool>(fcinfo, 3)});
  }
  return record(fcinfo, {to_value(verdict.allowed), to_value(verdict.unresolved),
                         to_value(unless_empty(verdict.url)), to_value(unless_empty(verdict.origin)),
                         to_value(unless_empty(verdict.reason)), to_value(unless_empty(verdict.hint))});
}

WEBHOOKS_FUNCTION(profiles_changed) {
  if (checker != nullptr) checker->forget_profiles();
  // A logical subscriber need not have the files, and must apply the row whatever happens here.
  if (IsLogicalWorker()) return PointerGetDatum(nullptr);
  std::string unreadable_file;
  load_egress_policies(unreadable_file);
  if (!unreadable_file.empty())
    report(WARNING, unreadable_file, "Deliveries that need the file wait for it.");
  return PointerGetDatum(nullptr);
}

}  // namespace webhooks::pg
