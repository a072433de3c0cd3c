// Counts the queue for the health views. Counts that the worker kept up would be wrong while it is down,
// and an aggregate in SQL takes several times as long as this one pass.

#include "core/ids.h"
#include "pg/shared/clock.h"
#include "pg/store/queue.h"
#include "pg/support/datum.h"

namespace webhooks::pg {
namespace {

// All that _hold needs to know of a row.
struct Kind {
  char lane;
  bool deferred;
  bool limited;
  bool follows;

  bool operator==(const Kind&) const = default;
};

struct Group {
  Kind kind;
  int64 rows;
  TimestampTz oldest_due;
};

struct Owed {
  Kind kind;
  TimestampTz event_at;
  TimestampTz due;
};

class Tally {
 public:
  bool ordered = false;

  void add(const Owed& row) {
    auto group = std::ranges::find(groups_, row.kind, &Group::kind);
    if (group == groups_.end()) group = groups_.insert(group, {row.kind, 0, row.due});
    ++group->rows;
    group->oldest_due = std::min(group->oldest_due, row.due);
  }

  // Every row of an ordering key but the earliest waits for another. Rows come in no order, so the earliest
  // seen so far is not counted until finish().
  void add(Owed row, int64 order_key) {
    auto [head, first] = heads_.try_emplace(order_key, row);
    if (first) return;
    if (row.event_at < head->second.event_at) std::swap(row, head->second);
    row.kind.follows = true;
    add(row);
  }

  const std::vector<Group>& finish() {
    for (const auto& [key, head] : heads_) add(head);
    heads_.clear();
    return groups_;
  }

 private:
  std::vector<Group> groups_;
  std::unordered_map<int64, Owed> heads_;
};

void add(Tally& tally, const OwedDelivery& row, Micros now) {
  const Owed owed{{row.lane, row.due > now, row.limited, false}, row.event_at, row.due};
  if (tally.ordered && row.order_key) {
    tally.add(owed, *row.order_key);
  } else {
    tally.add(owed);
  }
}

}  // namespace

WEBHOOKS_FUNCTION(queue_summary) {
  using Ids = std::vector<std::string_view>;
  std::unordered_map<std::int64_t, Tally> tallies;
  for (const auto id : argument<Ids>(fcinfo, 0)) tallies[subscription_key(id)].ordered = true;
  const Micros now = statement_time();
  each_owed(PG_ARGISNULL(1) ? std::nullopt : std::optional(argument<Ids>(fcinfo, 1)), !tallies.empty(),
            [&](const OwedDelivery& row) { add(tallies[row.subscription_key], row, now); });

  call([&] { InitMaterializedSRF(fcinfo, 0); });
  const auto* result = reinterpret_cast<ReturnSetInfo*>(fcinfo->resultinfo);
  for (auto& [key, tally] : tallies) {
    for (const auto& [kind, rows, oldest_due] : tally.finish()) {
      std::array values{Int64GetDatum(key),
                        CharGetDatum(kind.lane),
                        BoolGetDatum(kind.deferred),
                        BoolGetDatum(kind.limited),
                        BoolGetDatum(kind.follows),
                        Int64GetDatum(rows),
                        TimestampTzGetDatum(oldest_due)};
      std::array<bool, values.size()> nulls{};
      call([&] { tuplestore_putvalues(result->setResult, result->setDesc, values.data(), nulls.data()); });
    }
  }
  return 0;
}

}  // namespace webhooks::pg
