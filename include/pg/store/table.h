#pragma once

// The worker's access to its busy tables, below the planner: no statistics can change how it reads, and
// a row costs a fraction of what a statement would.

#include "pg/support/datum.h"

namespace webhooks::pg {

// Names a tuple until the next VACUUM may reuse its place.
using RowId = std::uint64_t;

class Tuple {
 public:
  explicit Tuple(TupleTableSlot* slot = nullptr) : slot_(slot) {}

  [[nodiscard]] Value value(int column) const {
    bool null = false;
    const Datum datum = slot_getattr(slot_, column, &null);
    return {InvalidOid, datum, null};
  }
  template <class T>
  [[nodiscard]] T get(int column, T if_null = T{}) const {
    const Value field = value(column);
    return field.null ? if_null : from_datum<T>(field.datum);
  }
  [[nodiscard]] RowId id() const;

 private:
  TupleTableSlot* slot_;
};

// Walks index entries in order, dead ones too, so that a caller can bound its work and keep its place.
class Scan {
 public:
  Scan(IndexScanDesc scan, TupleTableSlot* slot) : scan_(scan), slot_(slot) {}

  bool next();
  template <class T>
  [[nodiscard]] T key(int column) const {
    bool null = false;
    return from_datum<T>(index_getattr(scan_->xs_itup, column, scan_->xs_itupdesc, &null));
  }
  // The entry's row, if the snapshot sees it. It lasts until the next call on this index.
  std::optional<Tuple> row();
  std::optional<Tuple> next_row();

 private:
  IndexScanDesc scan_;
  TupleTableSlot* slot_;
};

enum class Write : std::uint8_t { kDone, kLocked, kChanged, kGone };

class Table {
 public:
  using Values = std::initializer_list<Value>;

  // It lives in the transaction's memory, and a rollback closes it.
  explicit Table(const char* name);
  void close();

  // Entries whose first columns equal `prefix`, and whose next one or two are at or after `from`.
  Scan scan(const char* index, Values prefix, Values from = {},
            StrategyNumber bound = BTGreaterEqualStrategyNumber);
  std::optional<Tuple> fetch(RowId row);

  // The server compresses only what would not fit in a page. With lz4, less to write pays for the work.
  [[nodiscard]] Value compressed(int column, Value value) const;

  // Rows are written by flush(), which returns where each went. It calls `breathe` between rows.
  void insert(Values columns);
  std::vector<RowId> flush(const std::function<void()>& breathe);

  // Neither waits for a row lock: this is what SKIP LOCKED does.
  Write remove(RowId row);
  Write update(RowId row, Values columns);

 private:
  struct OpenScan {
    std::string_view index;
    int key_count;
    Relation relation;
    IndexScanDesc scan;
    TupleTableSlot* slot;
    std::array<ScanKeyData, 2> members;
  };

  HeapTuple form(Values columns);
  TupleTableSlot* put(std::size_t place, HeapTuple tuple);
  void index(TupleTableSlot* slot);

  Relation relation_;
  TupleDesc shape_;
  TupleTableSlot* fetched_ = nullptr;
  BlockNumber known_blocks_ = 0;
  EState* executor_ = nullptr;
  ResultRelInfo* target_ = nullptr;
  std::deque<OpenScan> scans_;
  std::vector<HeapTuple> inserts_;
  std::array<TupleTableSlot*, 64> slots_{};
};

}  // namespace webhooks::pg
