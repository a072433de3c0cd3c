#include "pg/functions/capture_plan.h"

#include <cstring>
#include <utility>

#include "core/encoding.h"
#include "core/event_type.h"
#include "pg/store/tables.h"

namespace webhooks::pg {
namespace {

constexpr const char* kArgumentsHint =
    "Write webhooks.capture('id, status') or webhooks.capture('*'). A second argument names the tenant "
    "column.";

// A setting, and the one common type that it affects. Any type that is not common gets them all.
struct SettingRule {
  OutputSetting setting;
  Oid type;
};
constexpr std::array<SettingRule, 7> kSettingRules = {{{{"TimeZone", "UTC"}, TIMESTAMPTZOID},
                                                       {{"IntervalStyle", "postgres"}, INTERVALOID},
                                                       {{"bytea_output", "hex"}, BYTEAOID},
                                                       {{"extra_float_digits", "1"}, FLOAT8OID},
                                                       {{"DateStyle", "ISO, MDY"}, InvalidOid},
                                                       {{"quote_all_identifiers", "off"}, InvalidOid},
                                                       {{"search_path", "pg_catalog, pg_temp"}, InvalidOid}}};
constexpr std::array<Oid, 18> kCommonTypes = {BOOLOID,  INT2OID,    INT4OID,      INT8OID,        NUMERICOID,
                                              TEXTOID,  VARCHAROID, BPCHAROID,    UUIDOID,        JSONOID,
                                              JSONBOID, DATEOID,    TIMESTAMPOID, TIMESTAMPTZOID, INTERVALOID,
                                              BYTEAOID, FLOAT8OID,  TEXTARRAYOID};

// A partition's trigger is a clone, perhaps of another clone.
Oid table_created_on(Oid trigger) {
  return call([&] {
    Relation catalog = table_open(TriggerRelationId, AccessShareLock);
    Oid table = InvalidOid;
    while (OidIsValid(trigger)) {
      ScanKeyData key;
      ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(trigger));
      SysScanDesc scan = systable_beginscan(catalog, TriggerOidIndexId, true, nullptr, 1, &key);
      HeapTuple row = systable_getnext(scan);
      if (row == nullptr) elog(ERROR, "could not find trigger %u", trigger);
      table = reinterpret_cast<Form_pg_trigger>(GETSTRUCT(row))->tgrelid;
      trigger = reinterpret_cast<Form_pg_trigger>(GETSTRUCT(row))->tgparentid;
      systable_endscan(scan);
    }
    table_close(catalog, AccessShareLock);
    return table;
  });
}

Oid outbox_owner() {
  return call([] {
    Relation relation = table_open(relation_named(outbox::kTable), AccessShareLock);
    const Oid owner = relation->rd_rel->relowner;
    table_close(relation, AccessShareLock);
    return owner;
  });
}

// A table may have any name, and an event type may not.
std::string type_stem(const char* table) {
  std::string stem;
  for (const char* c = table; *c != '\0'; c += pg_encoding_mblen(GetDatabaseEncoding(), c)) {
    stem += is_alphanumeric(*c) || std::strchr(".:/-", *c) != nullptr ? *c : '_';
  }
  stem += '.';
  return lower_case(stem).starts_with(kReservedPrefix) ? '_' + stem : stem;
}

// Finds columns in the table whose row changed, which may order them unlike the root of its partitions.
class Columns {
 public:
  Columns(Relation table, Oid root, const char* trigger) : table_(table), trigger_(trigger) {
    for (int i = 0; i < RelationGetNumberOfAttributes(table); ++i) {
      const FormData_pg_attribute* column = TupleDescAttr(table->rd_att, i);
      // A trigger is not given the values of virtual generated columns.
      if (column->attisdropped || column->attgenerated == 'v') continue;
      in_root_order_[call([&] { return get_attnum(root, NameStr(column->attname)); })] = column->attnum;
    }
  }

  [[nodiscard]] std::vector<AttrNumber> all() const {
    return where([](AttrNumber) { return true; });
  }

  [[nodiscard]] std::vector<AttrNumber> primary_key() const {
    Oid constraint = InvalidOid;
    const Bitmapset* key = call([&] { return get_primary_key_attnos(table_->rd_id, true, &constraint); });
    return where(
        [&](AttrNumber column) { return bms_is_member(column - FirstLowInvalidHeapAttributeNumber, key); });
  }

  // Names as SQL writes them, comma-separated.
  [[nodiscard]] std::vector<AttrNumber> listed(const char* list) const {
    List* names = NIL;
    if (!call([&] { return SplitIdentifierString(pstrdup(list), ',', &names); }) || names == NIL) {
      throw misuse(
          ERRCODE_INVALID_PARAMETER_VALUE, "has an empty or malformed column list",
          "Separate columns with commas, and put a name that holds a space or comma in double quotes.");
    }
    std::vector<AttrNumber> columns;
    for (int i = 0; i < list_length(names); ++i) {
      const AttrNumber column = named(static_cast<const char*>(list_nth(names, i)));
      if (std::ranges::find(columns, column) == columns.end()) columns.push_back(column);
    }
    return columns;
  }

  [[nodiscard]] Projection project(const std::vector<AttrNumber>& columns) const {
    return {columns, call([&] {
              TupleDesc shape = CreateTemplateTupleDesc(static_cast<int>(columns.size()));
              AttrNumber next = 0;
              for (const AttrNumber column : columns) {
                TupleDescInitEntry(shape, ++next, name_of(column), type_of(column), -1, 0);
              }
              return BlessTupleDesc(shape)->tdtypmod;
            })};
  }

  [[nodiscard]] Oid type_of(AttrNumber column) const {
    return TupleDescAttr(table_->rd_att, column - 1)->atttypid;
  }

  [[nodiscard]] Error misuse(int sqlstate, const std::string& problem, const char* hint) const {
    return {sqlstate,
            "capture trigger \"" + trigger_ + "\" on \"" + RelationGetRelationName(table_) + "\" " + problem,
            hint};
  }

 private:
  [[nodiscard]] const char* name_of(AttrNumber column) const {
    return NameStr(TupleDescAttr(table_->rd_att, column - 1)->attname);
  }

  std::vector<AttrNumber> where(const std::function<bool(AttrNumber)>& wanted) const {
    std::vector<AttrNumber> columns;
    for (const auto& [position, column] : in_root_order_) {
      if (wanted(column)) columns.push_back(column);
    }
    return columns;
  }

  // Inside a string, people leave the quotes off "createdAt". That is clear if one column fits.
  [[nodiscard]] AttrNumber named(const std::string& name) const {
    auto found = where([&](AttrNumber column) { return name_of(column) == name; });
    if (found.empty()) found = where([&](AttrNumber column) { return lower_case(name_of(column)) == name; });
    if (found.size() == 1) return found.front();
    if (!found.empty()) {
      throw misuse(ERRCODE_AMBIGUOUS_COLUMN, "names \"" + name + "\", which fits several columns",
                   "Put the name in double quotes, in its own case.");
    }
    throw misuse(ERRCODE_UNDEFINED_COLUMN, "names column \"" + name + "\", which the table does not store",
                 "Give the trigger the table's present columns with CREATE OR REPLACE TRIGGER.");
  }

  Relation table_;
  std::string trigger_;
  std::map<AttrNumber, AttrNumber> in_root_order_;
};

// Changing a setting for every row is slow, so it is done only for types that read it.
std::vector<OutputSetting> settings_for(const CapturePlan& plan, const Columns& columns) {
  std::set<Oid> types;
  for (const Projection* projection : {&plan.record, &plan.key}) {
    for (const AttrNumber column : projection->columns) types.insert(columns.type_of(column));
  }
  bool need_all =
      std::ranges::any_of(types, [](Oid type) { return std::ranges::count(kCommonTypes, type) == 0; });
  if (plan.tenant != InvalidAttrNumber) {
    // The tenant is written as text, where dates follow DateStyle.
    const Oid type = columns.type_of(plan.tenant);
    const char category = call([&] { return TypeCategory(type); });
    need_all |= category == TYPCATEGORY_DATETIME || std::ranges::count(kCommonTypes, type) == 0;
    types.insert(type);
  }
  std::vector<OutputSetting> needed;
  for (const SettingRule& rule : kSettingRules) {
    if (need_all || types.contains(rule.type)) needed.push_back(rule.setting);
  }
  return needed;
}

void name_origin(CapturePlan& plan, Oid root) {
  const char* table = call([&] { return get_rel_name(root); });
  const char* schema = call([&] { return get_namespace_name_or_temp(get_rel_namespace(root)); });
  plan.type_stem = type_stem(table);
  plan.key_stem = std::string(schema) + '.' + table + ':';
  plan.json_origin = call([&] {
    StringInfo json = makeStringInfo();
    appendStringInfoString(json, R"("schema":)");
    escape_json(json, schema);
    appendStringInfoString(json, R"(,"table":)");
    escape_json(json, table);
    return json->data;
  });
}

CapturePlan make_plan(const TriggerData& data) {
  const Trigger& trigger = *data.tg_trigger;
  const Oid root = table_created_on(trigger.tgoid);
  const Columns columns(data.tg_relation, root, trigger.tgname);
  // Earlier than that, another trigger could still change the row or skip it.
  if (!TRIGGER_FIRED_AFTER(data.tg_event) || !TRIGGER_FIRED_FOR_ROW(data.tg_event)) {
    throw columns.misuse(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED, "must fire AFTER, FOR EACH ROW",
                         "Create it as AFTER INSERT OR UPDATE OR DELETE ON the table FOR EACH ROW.");
  }
  if (trigger.tgnargs < 1 || trigger.tgnargs > 2) {
    throw columns.misuse(ERRCODE_INVALID_PARAMETER_VALUE,
                         "needs 1 or 2 arguments, not " + std::to_string(trigger.tgnargs), kArgumentsHint);
  }

  CapturePlan plan;
  name_origin(plan, root);
  plan.record =
      columns.project(trimmed(trigger.tgargs[0]) == "*" ? columns.all() : columns.listed(trigger.tgargs[0]));
  plan.key = columns.project(columns.primary_key());
  if (trigger.tgnargs == 2) {
    const std::vector<AttrNumber> tenant = columns.listed(trigger.tgargs[1]);
    if (tenant.size() != 1) {
      throw columns.misuse(ERRCODE_INVALID_PARAMETER_VALUE, "names several tenant columns", kArgumentsHint);
    }
    plan.tenant = tenant.front();
  }
  plan.settings = settings_for(plan, columns);
  plan.owner = outbox_owner();
  return plan;
}

// Plans are cheap to make and definitions seldom change, so any change drops them all.
bool plans_are_stale = false;

using Plans = std::unordered_map<Oid, std::shared_ptr<const CapturePlan>>;

Plans& plans() {
  static Plans* const cache = [] {
    call([] {
      CacheRegisterRelcacheCallback([](Datum, Oid) { plans_are_stale = true; }, 0);
      CacheRegisterSyscacheCallback(
          NAMESPACEOID, [](Datum, int, uint32) { plans_are_stale = true; }, 0);
    });
    return new Plans;
  }();
  if (std::exchange(plans_are_stale, false)) cache->clear();
  return *cache;
}

}  // namespace

std::shared_ptr<const CapturePlan> capture_plan(const TriggerData& trigger) {
  Plans& cache = plans();
  const Oid id = trigger.tg_trigger->tgoid;
  if (const auto found = cache.find(id); found != cache.end()) return found->second;
  return cache[id] = std::make_shared<const CapturePlan>(make_plan(trigger));
}

}  // namespace webhooks::pg
