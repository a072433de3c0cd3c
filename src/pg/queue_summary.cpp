// Counts the queue for the health views. Counts that the worker kept up would be wrong while it is down,
// and an aggregate in SQL takes several times as long as this one pass.

#include "pg/datum.h"

namespace webhooks::pg {
namespace {

// Columns of _queue, from zero.
enum Column { kEventAt, kDue, kLane, kLimited, kSubscription = 6, kOrderKey = 8 };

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

struct Row {
  Kind kind;
  TimestampTz event_at;
  TimestampTz due;
};

class Backlog {
 public:
  bool ordered = false;

  void add(const Row& row) {
    auto group = std::ranges::find(groups_, row.kind, &Group::kind);
    if (group == groups_.end()) group = groups_.insert(group, {row.kind, 0, row.due});
    ++group->rows;
    group->oldest_due = std::min(group->oldest_due, row.due);
  }

  // Rows come in no order, so the earliest of each key is kept back until the end.
  void add(Row row, int64 order_key) {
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
  std::unordered_map<int64, Row> heads_;
};

class Summary {
 public:
  Backlog& of(std::string_view subscription) {
    auto found = backlogs_.find(subscription);
    if (found == backlogs_.end()) found = backlogs_.try_emplace(names_.emplace_back(subscription)).first;
    return found->second;
  }

  void scan() {
    call([&] {
      Relation queue = table_open(get_relname_relid("_queue", get_namespace_oid("webhooks", false)), AccessShareLock);
      TupleTableSlot* slot = table_slot_create(queue, nullptr);
      TableScanDesc rows = table_beginscan(queue, GetActiveSnapshot(), 0, nullptr);
      while (table_scan_getnextslot(rows, ForwardScanDirection, slot)) add(slot);
      table_endscan(rows);
      ExecDropSingleTupleTableSlot(slot);
      table_close(queue, NoLock);
    });
  }

  void write(const ReturnSetInfo* result) {
    for (auto& [name, backlog] : backlogs_) {
      const Datum subscription = to_value(name).datum;
      for (const auto& [kind, rows, oldest_due] : backlog.finish()) {
        std::array values{subscription,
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
  }

 private:
  void add(TupleTableSlot* slot) {
    slot_getsomeattrs(slot, kSubscription + 1);
    const Datum* values = slot->tts_values;
    const TimestampTz due = DatumGetTimestampTz(values[kDue]);
    const Row row{{DatumGetChar(values[kLane]), due > now_, DatumGetBool(values[kLimited]), false},
                  DatumGetTimestampTz(values[kEventAt]),
                  due};
    Backlog& backlog = of(bytes_of(values[kSubscription]));
    bool keyless = true;
    const Datum key = backlog.ordered ? slot_getattr(slot, kOrderKey + 1, &keyless) : 0;
    if (keyless) {
      backlog.add(row);
    } else {
      backlog.add(row, DatumGetInt64(key));
    }
  }

  TimestampTz now_ = GetCurrentStatementStartTimestamp();
  std::deque<std::string> names_;
  std::unordered_map<std::string_view, Backlog> backlogs_;
};

}  // namespace

WEBHOOKS_FUNCTION(queue_summary) {
  Summary summary;
  for (const auto subscription : argument<std::vector<std::string_view>>(fcinfo, 0)) {
    summary.of(subscription).ordered = true;
  }
  summary.scan();
  call([&] { InitMaterializedSRF(fcinfo, 0); });
  summary.write(reinterpret_cast<ReturnSetInfo*>(fcinfo->resultinfo));
  return 0;
}

}  // namespace webhooks::pg
