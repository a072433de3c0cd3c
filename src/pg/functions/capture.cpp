// The trigger that turns row changes into events.

#include <cstring>

#include "core/encoding.h"
#include "core/event_type.h"
#include "core/signing/crypto.h"
#include "pg/functions/capture_plan.h"
#include "pg/store/captured_events.h"
#include "pg/support/settings.h"

namespace webhooks::pg {
namespace {

struct RowChange {
  std::string_view operation;  // in upper case, as receivers of Supabase's webhooks expect it
  HeapTuple row;               // null for a delete
  HeapTuple old_row;           // null for an insert
};

// Writes one table's changes as events. It can run users' casts and output functions.
class ChangeWriter {
 public:
  ChangeWriter(const CapturePlan& plan, TupleDesc shape) : plan_(plan), shape_(shape) {}

  [[nodiscard]] std::vector<CapturedEvent> events(const RowChange& change) const {
    std::string tenant = tenant_of(change.row != nullptr ? change.row : change.old_row);
    std::vector<CapturedEvent> events;
    if (change.row != nullptr && change.old_row != nullptr) {
      // A row that moves must not show either tenant the other's version of it.
      if (std::string old_tenant = tenant_of(change.old_row); old_tenant != tenant) {
        events.push_back(event(std::move(old_tenant), {"DELETE", nullptr, change.old_row}));
        events.push_back(event(std::move(tenant), {"INSERT", change.row, nullptr}));
        return events;
      }
    }
    events.push_back(event(std::move(tenant), change));
    return events;
  }

 private:
  [[nodiscard]] CapturedEvent event(std::string tenant, const RowChange& change) const {
    HeapTuple row = change.row != nullptr ? change.row : change.old_row;
    return {std::move(tenant), plan_.type_stem + lower_case(change.operation), payload(change),
            ordering_key(row), std::string(text_of(row, plan_.subject))};
  }

  // Empty for a null, or if the trigger names no such column.
  [[nodiscard]] std::string_view text_of(HeapTuple row, AttrNumber column) const {
    if (column == InvalidAttrNumber) return {};
    const char* text = call([&] { return SPI_getvalue(row, shape_, column); });
    if (text == nullptr) return {};
    const bool padded = TupleDescAttr(shape_, column - 1)->atttypid == BPCHAROID;
    return padded ? trimmed(text) : text;
  }

  [[nodiscard]] std::string tenant_of(HeapTuple row) const {
    const std::string_view tenant = text_of(row, plan_.tenant);
    return std::string(tenant.empty() ? default_tenant() : tenant);
  }

  [[nodiscard]] std::string_view json(HeapTuple row, const Projection& projection) const {
    if (row == nullptr) return "null";
    return bytes_of(call([&] {
      const std::size_t count = projection.columns.size();
      auto* values = static_cast<Datum*>(palloc(count * sizeof(Datum)));
      auto* nulls = static_cast<bool*>(palloc(count * sizeof(bool)));
      for (std::size_t i = 0; i < count; ++i)
        values[i] = heap_getattr(row, projection.columns[i], shape_, &nulls[i]);
      TupleDesc shape = lookup_rowtype_tupdesc(RECORDOID, projection.typmod);
      const Datum record = HeapTupleGetDatum(heap_form_tuple(shape, values, nulls));
      ReleaseTupleDesc(shape);
      return DirectFunctionCall1(row_to_json, record);
    }));
  }

  // A lower bound on a row's JSON that reads no stored value: one of a gigabyte could not be written out.
  [[nodiscard]] std::size_t least_size(HeapTuple row) const {
    constexpr std::size_t kStoredPerWritten = 8;  // no more than this for [0,0,0] as jsonb or numeric[]
    std::size_t size = 0;
    for (const AttrNumber number : plan_.record.columns) {
      const FormData_pg_attribute* column = TupleDescAttr(shape_, number - 1);
      if (row == nullptr || column->attlen != -1) continue;
      bool null = false;
      const Datum value = heap_getattr(row, number, shape_, &null);
      if (null) continue;
      const Oid type = column->atttypid;
      const bool verbatim = type == TEXTOID || type == VARCHAROID || type == JSONOID || type == BYTEAOID;
      size += (toast_raw_datum_size(value) - VARHDRSZ) / (verbatim ? 1 : kStoredPerWritten);
    }
    return size;
  }

  [[nodiscard]] std::string compose(const RowChange& change, std::string_view record,
                                    std::string_view old_record, std::string_view flag) const {
    std::string text;
    for (const std::string_view piece :
         Pieces{R"({"type":")", change.operation, R"(",)", plan_.json_origin, R"(,"record":)", record,
                R"(,"old_record":)", old_record, flag, "}"}) {
      text += piece;
    }
    return text;
  }

  // The listed columns if they fit, else the key, else neither.
  [[nodiscard]] std::string payload(const RowChange& change) const {
    constexpr std::string_view kFlag = R"(,"truncated":true)";
    const auto limit = static_cast<std::size_t>(settings.max_payload_size);
    const auto fits = [&](const std::string& text) {
      return text.size() <= limit && to_utf8(text).size() <= limit;
    };

    if (least_size(change.row) + least_size(change.old_row) <= limit) {
      std::string whole =
          compose(change, json(change.row, plan_.record), json(change.old_row, plan_.record), "");
      if (fits(whole)) return whole;
    }
    std::string keys = compose(change, json(change.row, plan_.key), json(change.old_row, plan_.key), kFlag);
    if (fits(keys)) return keys;
    return compose(change, change.row != nullptr ? "{}" : "null", change.old_row != nullptr ? "{}" : "null",
                   kFlag);
  }

  [[nodiscard]] std::string ordering_key(HeapTuple row) const {
    if (plan_.key.columns.empty()) return {};
    std::string key = plan_.key_stem;
    key += json(row, plan_.key);
    const auto is_plain = [](char c) { return c >= ' ' && c <= '~'; };
    if (key.size() <= kMaxText && std::ranges::all_of(key, is_plain)) return key;
    std::string hash;
    append_hex(hash, view(sha256({key})));
    return hash;
  }

  const CapturePlan& plan_;
  TupleDesc shape_;
};

// If anything below fails, the rollback restores the settings and the user.
std::vector<CapturedEvent> record_change(const CapturePlan& plan, const TriggerData& trigger) {
  RowChange change{"UPDATE", trigger.tg_newtuple, trigger.tg_trigtuple};
  if (TRIGGER_FIRED_BY_INSERT(trigger.tg_event)) change = {"INSERT", trigger.tg_trigtuple, nullptr};
  if (TRIGGER_FIRED_BY_DELETE(trigger.tg_event)) change = {"DELETE", nullptr, trigger.tg_trigtuple};

  const int level = call([&] {
    const int nested = NewGUCNestLevel();
    for (const auto [name, value] : plan.settings) {
      if (std::strcmp(GetConfigOption(name, false, false), value) == 0) continue;
      set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
    }
    return nested;
  });
  std::vector<CapturedEvent> events = ChangeWriter(plan, trigger.tg_relation->rd_att).events(change);
  call([&] { AtEOXact_GUC(true, level); });
  return events;
}

}  // namespace

WEBHOOKS_FUNCTION(capture) {
  if (!CALLED_AS_TRIGGER(fcinfo)) {
    throw Error(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED, "webhooks.capture can only run as a trigger",
                "Name it in CREATE TRIGGER, or insert into webhooks.outbox.");
  }
  const auto& trigger = *reinterpret_cast<const TriggerData*>(fcinfo->context);
  const std::shared_ptr<const CapturePlan> plan = capture_plan(trigger);
  for (const CapturedEvent& event : record_change(*plan, trigger)) insert_captured_event(plan->owner, event);
  return PointerGetDatum(nullptr);
}

}  // namespace webhooks::pg
