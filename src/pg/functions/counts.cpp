// Each tenant's number of subscriptions, kept for as long as the lock under which it was counted.

#include "pg/support/datum.h"

namespace webhooks::pg {

namespace {

using Counts = std::map<std::string, std::int64_t, std::less<>>;

Counts* new_counts() {
  auto* counts = new Counts;
  call([&] {
    RegisterXactCallback([](XactEvent /*event*/, void* arg) { static_cast<Counts*>(arg)->clear(); }, counts);
    RegisterSubXactCallback(
        [](SubXactEvent event, SubTransactionId /*id*/, SubTransactionId /*parent*/, void* arg) {
          if (event == SUBXACT_EVENT_ABORT_SUB) static_cast<Counts*>(arg)->clear();
        },
        counts);
  });
  return counts;
}

Counts& counts() {
  static Counts* const instance = new_counts();
  return *instance;
}

}  // namespace

WEBHOOKS_FUNCTION(recall_count) {
  const auto found = counts().find(text_at(fcinfo, 0));
  if (found == counts().end()) PG_RETURN_NULL();
  return Int64GetDatum(found->second);
}

WEBHOOKS_FUNCTION(keep_count) {
  counts()[argument<std::string>(fcinfo, 0)] = argument<std::int64_t>(fcinfo, 1);
  PG_RETURN_VOID();
}

}  // namespace webhooks::pg
