#include "pg/store/table.h"

#include "pg/store/statements.h"

namespace webhooks::pg {

namespace {

constexpr std::size_t kLeastCompressed = 512;  // bytes

void prepare_key(ScanKeyData& key, Relation index, int position, StrategyNumber strategy, int flags = 0) {
  const Oid family = index->rd_opfamily[position];
  const Oid type = index->rd_opcintype[position];
  const Oid function =
      (flags & SK_ROW_MEMBER) != 0
          ? get_opfamily_proc(family, type, type, BTORDER_PROC)
          : get_opcode(get_opfamily_member(family, type, type, static_cast<int16>(strategy)));
  ScanKeyEntryInitialize(&key, flags, static_cast<AttrNumber>(position + 1), strategy, InvalidOid,
                         index->rd_indcollation[position], function, 0);
}

Write write_of(TM_Result result) {
  if (result == TM_Ok) return Write::kDone;
  return result == TM_Updated || result == TM_BeingModified || result == TM_WouldBlock ? Write::kBusy
                                                                                       : Write::kGone;
}

}  // namespace

bool Scan::next() {
  return call([&] { return index_getnext_tid(scan_, ForwardScanDirection) != nullptr; });
}

std::optional<Tuple> Scan::row() {
  return call([&] { return index_fetch_heap(scan_, slot_); }) ? std::optional(row_) : std::nullopt;
}

std::optional<Tuple> Scan::next_row() {
  while (next()) {
    if (auto found = row()) return found;
  }
  return std::nullopt;
}

Table::Table(const Layout& layout, LOCKMODE lock)
    : layout_(layout),
      relation_(call([&] { return table_open(relation_named(layout.table), lock); })),
      numbers_(check_table(relation_, layout)),
      plain_(pg::is_plain(relation_, layout)),
      // A copy is not reference-counted, so slots made from it need no dropping.
      shape_(call([&] { return CreateTupleDescCopy(RelationGetDescr(relation_)); })),
      short_shapes_(shape_->natts + 1),
      values_(shape_->natts),
      nulls_(std::make_unique<bool[]>(shape_->natts)) {
  std::fill_n(nulls_.get(), shape_->natts, true);  // dropped columns stay so
}

bool Table::was_altered_since_snapshot() const {
  return call([&] {
    HeapTuple entry = SearchSysCache1(RELOID, ObjectIdGetDatum(RelationGetRelid(relation_)));
    if (entry == nullptr) return true;
    const TransactionId altered_by = HeapTupleHeaderGetXmin(entry->t_data);
    ReleaseSysCache(entry);
    return XidInMVCCSnapshot(altered_by, GetActiveSnapshot());
  });
}

void Table::close() {
  call([&] {
    for (const OpenScan& open : scans_) {
      ExecDropSingleTupleTableSlot(open.slot);
      index_endscan(open.scan);
      index_close(open.relation, NoLock);
    }
    if (target_ != nullptr) {
      ExecCloseIndices(target_);
      FreeExecutorState(executor_);
    }
    table_close(relation_, NoLock);
  });
}

Table::OpenScan& Table::open_scan(const IndexLayout& index, int equal, int ranged, StrategyNumber bound,
                                  Snapshot snapshot) {
  const int key_count = equal + std::min(ranged, 1);
  for (OpenScan& open : scans_) {
    if (open.index == &index && open.key_count == key_count && open.snapshot == snapshot) return open;
  }
  Relation relation = call([&] { return index_open(relation_named(index.name), AccessShareLock); });
  check_index(relation, index, relation_, numbers_);
  OpenScan& open =
      scans_.emplace_back(OpenScan{&index, key_count, snapshot, relation, nullptr, nullptr, {}, {}});
  call([&] {
#if PG_VERSION_NUM >= 180000
    open.scan = index_beginscan(relation_, relation, snapshot, nullptr, key_count, 0);
#else
    open.scan = index_beginscan(relation_, relation, snapshot, key_count, 0);
#endif
    open.scan->xs_want_itup = true;
    open.slot = table_slot_create(relation_, nullptr);
    for (int i = 0; i < equal; ++i) prepare_key(open.keys[i], relation, i, BTEqualStrategyNumber);
    if (ranged == 1) prepare_key(open.keys[equal], relation, equal, bound);
    if (ranged == 2) {
      prepare_key(open.members[0], relation, equal, bound, SK_ROW_MEMBER);
      prepare_key(open.members[1], relation, equal + 1, bound, SK_ROW_MEMBER | SK_ROW_END);
      open.keys[equal].sk_flags = SK_ROW_HEADER;
      open.keys[equal].sk_attno = open.members[0].sk_attno;
      open.keys[equal].sk_strategy = bound;
      open.keys[equal].sk_argument = PointerGetDatum(open.members.data());
    }
  });
  return open;
}

Scan Table::restart(OpenScan& open, Values prefix, Values from) {
  ScanKeyData* key = open.keys.data();
  for (const Value& value : prefix) (key++)->sk_argument = value.datum;
  if (from.size() == 2) key = open.members.data();
  for (const Value& value : from) (key++)->sk_argument = value.datum;
  call([&] { index_rescan(open.scan, open.keys.data(), open.key_count, nullptr, 0); });
  return {open.scan, open.slot, numbers_};
}

Scan Table::scan(const IndexLayout& index, Values prefix, Values from, StrategyNumber bound) {
  return restart(open_scan(index, static_cast<int>(prefix.size()), static_cast<int>(from.size()), bound,
                           GetActiveSnapshot()),
                 prefix, from);
}

bool Table::has_even_uncommitted(const IndexLayout& index, Values keys) {
  InitDirtySnapshot(dirty_);
  OpenScan& open = open_scan(index, static_cast<int>(keys.size()), 0, InvalidStrategy, &dirty_);
  return restart(open, keys, {}).next_row().has_value();
}

void Table::each_row(const std::function<void(const Tuple&)>& visit) {
  call([&] {
    TupleTableSlot* slot = table_slot_create(relation_, nullptr);
    const Tuple row(slot, numbers_);
    TableScanDesc rows = table_beginscan(relation_, GetActiveSnapshot(), 0, nullptr);
    while (table_scan_getnextslot(rows, ForwardScanDirection, slot)) visit(row);
    ExecDropSingleTupleTableSlot(slot);
    table_endscan(rows);
  });
}

Value Table::compressed(int column, Value value) const {
  const char method = TupleDescAttr(shape_, numbers_[column] - 1)->attcompression;
  const auto* stored = reinterpret_cast<varlena*>(DatumGetPointer(value.datum));
  if (method != TOAST_LZ4_COMPRESSION || VARATT_IS_EXTENDED(stored) || VARSIZE(stored) < kLeastCompressed) {
    return value;
  }
  const Datum smaller = call([&] { return toast_compress_datum(value.datum, method); });
  return smaller == 0 ? value : Value{value.type, smaller};
}

// The server reads the columns that a row lacks as null, as it does after ADD COLUMN. A row that leaves out
// all of its nulls needs no bitmap for them, which makes its header 8 bytes shorter.
TupleDesc Table::shape_without_last_nulls() {
  auto width = static_cast<AttrNumber>(shape_->natts);
  while (width > 1 && nulls_[width - 1] && !TupleDescAttr(relation_->rd_att, width - 1)->atthasmissing)
    --width;
  TupleDesc& shape = short_shapes_[width];
  if (shape == nullptr) {
    shape = CreateTemplateTupleDesc(width);
    for (AttrNumber number = 1; number <= width; ++number) TupleDescCopyEntry(shape, number, shape_, number);
  }
  return shape;
}

HeapTuple Table::form(std::span<const Value> columns) {
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const int place = numbers_[i] - 1;
    if (columns[i].null && TupleDescAttr(relation_->rd_att, place)->attnotnull) {
      throw Error(ERRCODE_NOT_NULL_VIOLATION,
                  std::string("webhooks.") + layout_.table + " refuses a null in " + layout_.columns[i].name,
                  "Drop the NOT NULL that was added to the column.");
    }
    values_[place] = columns[i].datum;
    nulls_[place] = columns[i].null;
  }
  return call([&] { return heap_form_tuple(shape_without_last_nulls(), values_.data(), nulls_.get()); });
}

// The slot is told that it owns the tuple, or the insert would copy it.
TupleTableSlot* Table::put(std::size_t place, HeapTuple tuple) {
  return call([&] {
    if (slots_[place] == nullptr) slots_[place] = MakeSingleTupleTableSlot(shape_, &TTSOpsHeapTuple);
    return ExecStoreHeapTuple(tuple, slots_[place], true);
  });
}

void Table::index(TupleTableSlot* slot, [[maybe_unused]] bool only_summarizing) {
  call([&] {
    if (target_ == nullptr) {
      executor_ = CreateExecutorState();
      target_ = makeNode(ResultRelInfo);
      InitResultRelInfo(target_, relation_, 0, nullptr, 0);
      ExecOpenIndices(target_, false);
    }
#if PG_VERSION_NUM >= 160000
    ExecInsertIndexTuples(target_, slot, executor_, false, false, nullptr, NIL, only_summarizing);
#else
    ExecInsertIndexTuples(target_, slot, executor_, false, false, nullptr, NIL);
#endif
    ResetPerTupleExprContext(executor_);
  });
}

void Table::insert(Values columns) {
  if (!plain_) return insert_by_sql(layout_, columns);
  inserts_.push_back(form(columns));
}

void Table::flush(const std::function<void()>& between_rows) {
  for (std::size_t i = 0; i < inserts_.size(); ++i) {
    if (i % slots_.size() == 0) {
      const int count = static_cast<int>(std::min(slots_.size(), inserts_.size() - i));
      for (int n = 0; n < count; ++n) put(n, inserts_[i + n]);
      call([&] {
        table_multi_insert(relation_, slots_.data(), count, GetCurrentCommandId(true), 0, nullptr);
      });
    }
    index(slots_[i % slots_.size()], false);
    between_rows();
  }
  inserts_.clear();
}

Write Table::lock(const Tuple& row) {
  return write_of(call([&] {
    ItemPointerData place = row.place();
    TM_FailureData failure;
    TupleTableSlot* slot = table_slot_create(relation_, nullptr);
    const TM_Result result =
        table_tuple_lock(relation_, &place, GetActiveSnapshot(), slot, GetCurrentCommandId(true),
                         LockTupleExclusive, LockWaitSkip, 0, &failure);
    ExecDropSingleTupleTableSlot(slot);
    return result;
  }));
}

Write Table::remove(const Tuple& row) {
  ItemPointerData place = row.place();
  if (!plain_) {
    const Write locked = lock(row);
    if (locked == Write::kDone) delete_by_sql(layout_, place);
    return locked;
  }
  return write_of(call([&] {
    TM_FailureData failure;
    return table_tuple_delete(relation_, &place, GetCurrentCommandId(true), GetActiveSnapshot(),
                              InvalidSnapshot, false, &failure, false);
  }));
}

Write Table::update(const Tuple& row, Changes changes) {
  std::array<Value, kMaxColumns> values{};
  const std::span columns(values.data(), layout_.columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) columns[i] = row.value(static_cast<int>(i));
  for (const auto& [column, value] : changes) columns[column] = value;
  ItemPointerData place = row.place();
  // Unlike a delete, an update has no way to skip a locked row, so the row is locked first.
  const Write locked = lock(row);
  if (locked != Write::kDone) return locked;
  if (!plain_) {
    update_by_sql(layout_, place, columns);
    return Write::kDone;
  }

  TupleTableSlot* slot = put(0, form(columns));
#if PG_VERSION_NUM >= 160000
  TU_UpdateIndexes reindex = TU_None;
#else
  bool reindex = false;
#endif
  const Write result = write_of(call([&] {
    TM_FailureData failure;
    LockTupleMode mode = LockTupleExclusive;
    return table_tuple_update(relation_, &place, slot, GetCurrentCommandId(true), GetActiveSnapshot(),
                              InvalidSnapshot, true, &failure, &mode, &reindex);
  }));
#if PG_VERSION_NUM >= 160000
  if (result == Write::kDone && reindex != TU_None) index(slot, reindex == TU_Summarizing);
#else
  if (result == Write::kDone && reindex) index(slot, false);
#endif
  return result;
}

}  // namespace webhooks::pg
