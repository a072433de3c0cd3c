// Counts the queue for the health views. Counts that the worker kept up would be wrong while it is down,
// and an aggregate in SQL takes several times as long as this one pass.

#include "pg/datum.h"

namespace webhooks::pg {
namespace {

// The leading columns of _queue. None is ever null, so they lie in a tuple as they do here.
struct Columns {
  TimestampTz event_at;
  TimestampTz due;
  char lane;
  bool limited;
  int16 spent;
  int32 attempts;
  varlena subscription_id;
};
constexpr AttrNumber kOrderKey = 9;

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
  // The map alone would take half of the scan's time. Ids mostly differ at their end.
  Backlog& of(std::string_view subscription) {
    std::uint64_t tail = subscription.size();
    if (subscription.size() >= sizeof tail) memcpy(&tail, subscription.end() - sizeof tail, sizeof tail);
    Entry*& entry = recent_[(tail * 0x9E3779B97F4A7C15) >> (64 - kRecentBits)];
    if (entry == nullptr || entry->first != subscription) {
      entry = &*backlogs_.try_emplace(name_.assign(subscription)).first;
    }
    return entry->second;
  }

  void scan() {
    call([&] {
      Relation queue =
          table_open(get_relname_relid("_queue", get_namespace_oid("webhooks", false)), AccessShareLock);
      TableScanDesc rows = table_beginscan(queue, GetActiveSnapshot(), 0, nullptr);
      while (HeapTuple tuple = heap_getnext(rows, ForwardScanDirection)) add(tuple, RelationGetDescr(queue));
      table_endscan(rows);
      table_close(queue, NoLock);
    });
  }

  void write(const ReturnSetInfo* result) {
    for (auto& [name, backlog] : backlogs_) {
      const Datum subscription = to_value(std::string_view(name)).datum;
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
  void add(HeapTuple tuple, TupleDesc shape) {
    const auto* columns = reinterpret_cast<const Columns*>(GETSTRUCT(tuple));
    const Row row{
        {columns->lane, columns->due > now_, columns->limited, false}, columns->event_at, columns->due};
    Backlog& backlog = of(bytes_of(PointerGetDatum(&columns->subscription_id)));
    bool keyless = true;
    const Datum key = backlog.ordered ? heap_getattr(tuple, kOrderKey, shape, &keyless) : 0;
    if (keyless) {
      backlog.add(row);
    } else {
      backlog.add(row, DatumGetInt64(key));
    }
  }

  using Entry = std::pair<const std::string, Backlog>;
  static constexpr int kRecentBits = 14;

  TimestampTz now_ = GetCurrentStatementStartTimestamp();
  std::unordered_map<std::string, Backlog> backlogs_;
  std::vector<Entry*> recent_{1U << kRecentBits, nullptr};
  std::string name_;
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
