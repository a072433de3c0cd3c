#pragma once

// Access to the busy tables below the planner: no statistics can change how they are read, and a row costs a
// fraction of what a statement would. Only the store uses this.

#include "pg/store/layout.h"
#include "pg/store/write.h"
#include "pg/support/datum.h"

namespace webhooks::pg {

// A row. It lasts until its scan moves on.
class Tuple {
 public:
  Tuple(TupleTableSlot* slot, const ColumnNumbers& numbers) : slot_(slot), numbers_(&numbers) {}

  [[nodiscard]] Value value(int column) const {
    bool null = false;
    const Datum datum = slot_getattr(slot_, (*numbers_)[column], &null);
    return {InvalidOid, datum, null};
  }
  template <class T>
  [[nodiscard]] std::optional<T> optional(int column) const {
    const Value field = value(column);
    return field.null ? std::nullopt : std::optional(from_datum<T>(field.datum));
  }
  template <class T>
  [[nodiscard]] T get(int column, T if_null = T{}) const {
    return optional<T>(column).value_or(if_null);
  }
  [[nodiscard]] ItemPointerData place() const { return slot_->tts_tid; }

 private:
  TupleTableSlot* slot_;
  const ColumnNumbers* numbers_;
};

// Walks index entries in order, dead ones too, so that a caller can bound its work and keep its place.
class Scan {
 public:
  Scan(IndexScanDesc scan, TupleTableSlot* slot, const ColumnNumbers& numbers)
      : scan_(scan), slot_(slot), row_(slot, numbers) {}

  bool next();
  // A key of the entry, counted from 0.
  template <class T>
  [[nodiscard]] T key(int position) const {
    bool null = false;
    const Datum datum = index_getattr(scan_->xs_itup, position + 1, scan_->xs_itupdesc, &null);
    if (null) throw std::runtime_error("a row has a null key: delete it, and set the column NOT NULL again");
    return from_datum<T>(datum);
  }
  // The entry's row, if the snapshot sees it.
  std::optional<Tuple> row();
  std::optional<Tuple> next_row();

 private:
  IndexScanDesc scan_;
  TupleTableSlot* slot_;
  Tuple row_;
};

class Table {
 public:
  using Values = std::initializer_list<Value>;
  using Changes = std::initializer_list<std::pair<int, Value>>;

  // Checks the table against its layout. It lives in the current memory context, and a rollback closes it.
  explicit Table(const Layout& layout, LOCKMODE lock = RowExclusiveLock);
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  void close();

  [[nodiscard]] bool is_plain() const { return plain_; }
  [[nodiscard]] bool was_altered_since_snapshot() const;

  // Entries whose first keys equal `prefix`, and whose next one or two are at or after `from`. An index has
  // one scan for each number of keys, which this starts again.
  Scan scan(const IndexLayout& index, Values prefix, Values from = {},
            StrategyNumber bound = BTGreaterEqualStrategyNumber);
  // Whether any transaction, even an open one, has written a row with these keys.
  bool has_even_uncommitted(const IndexLayout& index, Values keys);
  void each_row(const std::function<void(const Tuple&)>& visit);

  // Compresses the value if the column uses lz4. The server itself compresses only what would not fit in a
  // page, but lz4 is so fast that writing less pays for it on smaller values too.
  [[nodiscard]] Value compressed(int column, Value value) const;

  // Rows are written by flush(), which calls `between_rows` as it goes.
  void insert(Values columns);
  void flush(const std::function<void()>& between_rows);

  // Neither of these waits for a row lock. That has the effect of FOR UPDATE SKIP LOCKED, and a delete needs
  // no WAL record for the lock.
  Write remove(const Tuple& row);
  Write update(const Tuple& row, Changes changes);

 private:
  struct OpenScan {
    const IndexLayout* index;
    int key_count;
    Snapshot snapshot;
    Relation relation;
    IndexScanDesc scan;
    TupleTableSlot* slot;
    std::array<ScanKeyData, 3> keys;
    std::array<ScanKeyData, 2> members;  // of a key that compares two columns at once
  };

  OpenScan& open_scan(const IndexLayout& index, int equal, int ranged, StrategyNumber bound,
                      Snapshot snapshot);
  Scan restart(OpenScan& open, Values prefix, Values from);
  TupleDesc shape_without_last_nulls();
  HeapTuple form(std::span<const Value> columns);
  TupleTableSlot* put(std::size_t place, HeapTuple tuple);
  void index(TupleTableSlot* slot, bool only_summarizing);
  Write lock(const Tuple& row);

  const Layout& layout_;
  Relation relation_;
  ColumnNumbers numbers_;
  bool plain_;
  TupleDesc shape_;
  std::vector<TupleDesc> short_shapes_;  // by their number of columns
  SnapshotData dirty_{};
  EState* executor_ = nullptr;
  ResultRelInfo* target_ = nullptr;
  std::deque<OpenScan> scans_;
  std::vector<HeapTuple> inserts_;
  std::array<TupleTableSlot*, 64> slots_{};
  std::vector<Datum> values_;  // of the row being formed, by column number
  std::unique_ptr<bool[]> nulls_;
};

}  // namespace webhooks::pg
