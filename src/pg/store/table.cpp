#include "pg/store/table.h"

#include "pg/store/tables.h"

namespace webhooks::pg {

namespace {

constexpr std::size_t kMaxColumns = 24;
constexpr std::size_t kLeastCompressed = 512;  // bytes
RowId row_id(const ItemPointerData& tid) {
  return RowId{ItemPointerGetBlockNumberNoCheck(&tid)} << 16 | ItemPointerGetOffsetNumberNoCheck(&tid);
}

ItemPointerData tid_of(RowId row) {
  ItemPointerData tid;
  ItemPointerSet(&tid, static_cast<BlockNumber>(row >> 16), static_cast<OffsetNumber>(row));
  return tid;
}

void set_key(ScanKeyData& key, Relation index, int position, StrategyNumber strategy, Datum value,
             int flags = 0) {
  const Oid family = index->rd_opfamily[position];
  const Oid type = index->rd_opcintype[position];
  const Oid function =
      (flags & SK_ROW_MEMBER) != 0
          ? get_opfamily_proc(family, type, type, BTORDER_PROC)
          : get_opcode(get_opfamily_member(family, type, type, static_cast<int16>(strategy)));
  ScanKeyEntryInitialize(&key, flags, static_cast<AttrNumber>(position + 1), strategy, InvalidOid,
                         index->rd_indcollation[position], function, value);
}

Write write_of(TM_Result result) {
  if (result == TM_Ok) return Write::kDone;
  if (result == TM_Updated) return Write::kChanged;
  return result == TM_BeingModified || result == TM_WouldBlock ? Write::kLocked : Write::kGone;
}

}  // namespace

Oid relation_named(const char* name) {
  const Oid oid = get_relname_relid(name, get_namespace_oid("webhooks", false));
  if (oid == InvalidOid)
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("webhooks.%s is missing", name));
  return oid;
}

RowId Tuple::id() const { return row_id(slot_->tts_tid); }

bool Scan::next() {
  return call([&] { return index_getnext_tid(scan_, ForwardScanDirection) != nullptr; });
}

std::optional<Tuple> Scan::row() {
  return call([&] { return index_fetch_heap(scan_, slot_); }) ? std::optional(Tuple(slot_)) : std::nullopt;
}

std::optional<Tuple> Scan::next_row() {
  while (next()) {
    if (auto found = row()) return found;
  }
  return std::nullopt;
}

Table::Table(const char* name)
    : relation_(call([&] { return table_open(relation_named(name), RowExclusiveLock); })),
      // A copy is not reference-counted, so slots made from it need no dropping.
      shape_(call([&] { return CreateTupleDescCopy(RelationGetDescr(relation_)); })) {}

void Table::close() {
  call([&] {
    for (const OpenScan& open : scans_) {
      ExecDropSingleTupleTableSlot(open.slot);
      index_endscan(open.scan);
      index_close(open.relation, NoLock);
    }
    if (fetched_ != nullptr) ExecDropSingleTupleTableSlot(fetched_);
    if (target_ != nullptr) {
      ExecCloseIndices(target_);
      FreeExecutorState(executor_);
    }
    table_close(relation_, NoLock);
  });
}

Scan Table::scan(const char* index, Values prefix, Values from, StrategyNumber bound) {
  const int equal = static_cast<int>(prefix.size());
  const int key_count = equal + (from.size() > 0 ? 1 : 0);
  auto open = std::ranges::find_if(
      scans_, [&](const OpenScan& other) { return other.index == index && other.key_count == key_count; });
  if (open == scans_.end()) {
    open = scans_.insert(open, call([&] {
                           Relation relation = index_open(relation_named(index), AccessShareLock);
                           IndexScanDesc scan = index_beginscan(relation_, relation, GetActiveSnapshot(),
#if PG_VERSION_NUM >= 180000
                                                                nullptr,
#endif
                                                                key_count, 0);
                           scan->xs_want_itup = true;
                           return OpenScan{
                               index, key_count, relation, scan, table_slot_create(relation_, nullptr), {}};
                         }));
  }
  call([&] {
    std::array<ScanKeyData, 3> keys{};
    for (int i = 0; i < equal; ++i)
      set_key(keys[i], open->relation, i, BTEqualStrategyNumber, data(prefix)[i].datum);
    if (from.size() == 1) set_key(keys[equal], open->relation, equal, bound, data(from)[0].datum);
    if (from.size() == 2) {
      auto& members = open->members;
      set_key(members[0], open->relation, equal, bound, data(from)[0].datum, SK_ROW_MEMBER);
      set_key(members[1], open->relation, equal + 1, bound, data(from)[1].datum, SK_ROW_MEMBER | SK_ROW_END);
      keys[equal].sk_flags = SK_ROW_HEADER;
      keys[equal].sk_attno = members[0].sk_attno;
      keys[equal].sk_strategy = bound;
      keys[equal].sk_argument = PointerGetDatum(members.data());
    }
    index_rescan(open->scan, keys.data(), key_count, nullptr, 0);
  });
  return {open->scan, open->slot};
}

std::optional<Tuple> Table::fetch(RowId row) {
  const bool found = call([&] {
    if (fetched_ == nullptr) {
      fetched_ = table_slot_create(relation_, nullptr);
      known_blocks_ = RelationGetNumberOfBlocks(relation_);  // VACUUM may have cut the table short
    }
    ItemPointerData tid = tid_of(row);
    return ItemPointerGetBlockNumber(&tid) < known_blocks_ &&
           table_tuple_fetch_row_version(relation_, &tid, GetActiveSnapshot(), fetched_);
  });
  return found ? std::optional(Tuple(fetched_)) : std::nullopt;
}

HeapTuple Table::form(Values columns) {
  return call([&] {
    if (static_cast<std::size_t>(shape_->natts) != columns.size()) {
      elog(ERROR, "webhooks.%s has been altered", RelationGetRelationName(relation_));
    }
    std::array<Datum, kMaxColumns> values;
    std::array<bool, kMaxColumns> nulls;
    std::ranges::transform(columns, values.begin(), &Value::datum);
    std::ranges::transform(columns, nulls.begin(), &Value::null);
    return heap_form_tuple(shape_, values.data(), nulls.data());
  });
}

// The slot is told that it owns the tuple, or the insert would copy it.
TupleTableSlot* Table::put(std::size_t place, HeapTuple tuple) {
  return call([&] {
    if (slots_[place] == nullptr) slots_[place] = MakeSingleTupleTableSlot(shape_, &TTSOpsHeapTuple);
    return ExecStoreHeapTuple(tuple, slots_[place], true);
  });
}

void Table::index(TupleTableSlot* slot) {
  call([&] {
    if (target_ == nullptr) {
      executor_ = CreateExecutorState();
      target_ = makeNode(ResultRelInfo);
      InitResultRelInfo(target_, relation_, 0, nullptr, 0);
      ExecOpenIndices(target_, false);
    }
    ExecInsertIndexTuples(target_, slot, executor_, false, false, nullptr, NIL
#if PG_VERSION_NUM >= 160000
                          ,
                          false
#endif
    );
    ResetPerTupleExprContext(executor_);
  });
}

Value Table::compressed(int column, Value value) const {
  const char method = TupleDescAttr(shape_, column - 1)->attcompression;
  const auto* stored = reinterpret_cast<varlena*>(DatumGetPointer(value.datum));
  if (method != TOAST_LZ4_COMPRESSION || VARATT_IS_EXTENDED(stored) || VARSIZE(stored) < kLeastCompressed) {
    return value;
  }
  const Datum smaller = call([&] { return toast_compress_datum(value.datum, method); });
  return smaller == 0 ? value : Value{value.type, smaller};
}

void Table::insert(Values columns) { inserts_.push_back(form(columns)); }

std::vector<RowId> Table::flush(const std::function<void()>& breathe) {
  std::vector<RowId> rows;
  rows.reserve(inserts_.size());
  for (std::size_t i = 0; i < inserts_.size(); ++i) {
    if (i % slots_.size() == 0) {
      const int count = static_cast<int>(std::min(slots_.size(), inserts_.size() - i));
      for (int n = 0; n < count; ++n) put(n, inserts_[i + n]);
      call([&] {
        table_multi_insert(relation_, slots_.data(), count, GetCurrentCommandId(true), 0, nullptr);
      });
    }
    TupleTableSlot* slot = slots_[i % slots_.size()];
    index(slot);
    rows.push_back(row_id(slot->tts_tid));
    breathe();
  }
  inserts_.clear();
  return rows;
}

Write Table::remove(RowId row) {
  return write_of(call([&] {
    ItemPointerData tid = tid_of(row);
    TM_FailureData failure;
    return table_tuple_delete(relation_, &tid, GetCurrentCommandId(true), GetActiveSnapshot(),
                              InvalidSnapshot, false, &failure, false);
  }));
}

Write Table::update(RowId row, Values columns) {
  TupleTableSlot* slot = put(0, form(columns));
#if PG_VERSION_NUM >= 160000
  TU_UpdateIndexes moved = TU_None;
#else
  bool moved = false;
#endif
  const Write result = write_of(call([&] {
    ItemPointerData tid = tid_of(row);
    TM_FailureData failure;
    LockTupleMode mode = LockTupleExclusive;
    return table_tuple_update(relation_, &tid, slot, GetCurrentCommandId(true), GetActiveSnapshot(),
                              InvalidSnapshot, false, &failure, &mode, &moved);
  }));
  if (result == Write::kDone && static_cast<int>(moved) == 1) index(slot);  // true, or TU_All
  return result;
}

}  // namespace webhooks::pg
