// Counts the queue for the health views. Counts that the worker kept up would be wrong while it is down,
// and an aggregate in SQL takes several times as long as this one pass.

#include "pg/store/tables.h"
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

  // Rows come in no order, so the earliest of each key is kept back until the end.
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

class Summary {
 public:
  explicit Summary(bool whole) : recent_(whole ? 1U << kRecentBits : 1, nullptr) {}

  // The map alone would take half of the scan's time. Ids mostly differ at their end.
  Tally& of(std::string_view subscription) {
    std::uint64_t tail = subscription.size();
    if (subscription.size() >= sizeof tail) memcpy(&tail, subscription.end() - sizeof tail, sizeof tail);
    Entry*& entry = recent_[(tail * 0x9E3779B97F4A7C15) >> (64 - kRecentBits) & (recent_.size() - 1)];
    if (entry == nullptr || entry->first != subscription) {
      entry = &*tallies_.try_emplace(name_.assign(subscription)).first;
    }
    return entry->second;
  }

  void scan_all() {
    call([&] {
      Relation table = table_open(relation_named(queue::kTable), AccessShareLock);
      TableScanDesc rows = table_beginscan(table, GetActiveSnapshot(), 0, nullptr);
      while (HeapTuple tuple = heap_getnext(rows, ForwardScanDirection)) add(tuple, RelationGetDescr(table));
      table_endscan(rows);
      table_close(table, NoLock);
    });
  }

  void scan(Datum subscription) {
    call([&] {
      Relation table = table_open(relation_named(queue::kTable), AccessShareLock);
      ScanKeyData key;
      ScanKeyInit(&key, queue::kSubscriptionId, BTEqualStrategyNumber, F_TEXTEQ, subscription);
      SysScanDesc rows = systable_beginscan(table, relation_named(queue::kBySubscription), true,
                                            GetActiveSnapshot(), 1, &key);
      while (HeapTuple tuple = systable_getnext(rows)) {
        CHECK_FOR_INTERRUPTS();
        add(tuple, RelationGetDescr(table));
      }
      systable_endscan(rows);
      table_close(table, NoLock);
    });
  }

  void write(const ReturnSetInfo* result) {
    for (auto& [name, tally] : tallies_) {
      const Datum subscription = to_value(std::string_view(name)).datum;
      for (const auto& [kind, rows, oldest_due] : tally.finish()) {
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
    const auto* columns = reinterpret_cast<const queue::Head*>(GETSTRUCT(tuple));
    const Owed row{
        {columns->lane, columns->due > now_, columns->limited, false}, columns->event_at, columns->due};
    Tally& tally = of(bytes_of(PointerGetDatum(&columns->subscription_id)));
    bool keyless = true;
    const Datum key = tally.ordered ? heap_getattr(tuple, queue::kOrderKey, shape, &keyless) : 0;
    if (keyless) {
      tally.add(row);
    } else {
      tally.add(row, DatumGetInt64(key));
    }
  }

  using Entry = std::pair<const std::string, Tally>;
  static constexpr int kRecentBits = 14;

  TimestampTz now_ = GetCurrentStatementStartTimestamp();
  std::unordered_map<std::string, Tally> tallies_;
  std::vector<Entry*> recent_;
  std::string name_;
};

}  // namespace

WEBHOOKS_FUNCTION(queue_summary) {
  const bool whole = PG_ARGISNULL(1);
  Summary summary(whole);
  for (const auto subscription : argument<std::vector<std::string_view>>(fcinfo, 0)) {
    summary.of(subscription).ordered = true;
  }
  if (whole) summary.scan_all();
  for (const Datum subscription : argument<std::vector<Datum>>(fcinfo, 1)) summary.scan(subscription);
  call([&] { InitMaterializedSRF(fcinfo, 0); });
  summary.write(reinterpret_cast<ReturnSetInfo*>(fcinfo->resultinfo));
  return 0;
}

}  // namespace webhooks::pg
