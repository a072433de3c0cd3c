#include "pg/functions/capture_plan.h"

#include <cstring>
#include <utility>

#include "core/encoding.h"
#include "core/event_type.h"
#include "core/refusal.h"
#include "pg/store/captured_events.h"
#include "pg/support/system_catalog.h"

extern "C" {
#include <catalog/pg_inherits.h>
}

namespace webhooks::pg {
namespace {

constexpr const char* kArgumentsHint =
    "Write webhooks.capture('<columns, or *>', '<tenant column>', 'subject=<column>', 'name=<prefix of the "
    "type>'). All but the first are optional.";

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
  const CatalogLookup triggers{TriggerRelationId, TriggerOidIndexId, Anum_pg_trigger_oid};
  const Oid parent = triggers.read(trigger, Anum_pg_trigger_tgparentid);
  if (OidIsValid(parent)) return table_created_on(parent);
  const Oid table = triggers.read(trigger, Anum_pg_trigger_tgrelid);
  if (!OidIsValid(table)) throw std::runtime_error("could not find trigger " + std::to_string(trigger));
  return table;
}

// TimescaleDB keeps a hypertable's rows in children named like _hyper_1_2_chunk. It gives each a copy of the
// trigger, which only its name ties to the original. Any other table is returned as it is.
Oid hypertable_of(Oid table, const char* trigger) {
  const bool may_be_chunk = call([&] {
    return std::string_view(get_rel_name(table)).ends_with("_chunk") ||
           get_rel_namespace(table) == get_namespace_oid("_timescaledb_internal", true);
  });
  if (!may_be_chunk) return table;
  const CatalogLookup children{InheritsRelationId, InheritsRelidSeqnoIndexId, Anum_pg_inherits_inhrelid};
  const Oid parent = children.read(table, Anum_pg_inherits_inhparent);
  return OidIsValid(parent) && OidIsValid(call([&] { return get_trigger_oid(parent, trigger, true); }))
             ? parent
             : table;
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

  [[nodiscard]] AttrNumber single(const std::string& role, const std::string& name) const {
    const std::vector<AttrNumber> columns = listed(name.c_str());
    if (columns.size() == 1) return columns.front();
    throw misuse(ERRCODE_INVALID_PARAMETER_VALUE, "names several " + role + " columns", kArgumentsHint);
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

  // In a trigger's argument, people leave the double quotes off a name such as "createdAt". That is accepted
  // if it fits only one column.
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
  for (const AttrNumber column : {plan.tenant, plan.subject}) {
    if (column == InvalidAttrNumber) continue;
    // These two are written as text, where dates follow DateStyle.
    const Oid type = columns.type_of(column);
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

std::string chosen_type_stem(std::string name, const Columns& columns) {
  if (!name.ends_with('.')) name += '.';
  try {
    check_type(name + "insert");
  } catch (const Refusal& refusal) {
    throw columns.misuse(ERRCODE_INVALID_PARAMETER_VALUE,
                         std::string("has an unusable name: ") + refusal.what(), refusal.hint().c_str());
  }
  return name;
}

// The arguments after the column list: perhaps a tenant column, and then options written as key=value.
void read_options(CapturePlan& plan, const Trigger& trigger, const Columns& columns) {
  std::set<std::string> seen;
  for (int i = 1; i < trigger.tgnargs; ++i) {
    const std::string_view argument = trimmed(trigger.tgargs[i]);
    const std::size_t equals = argument.find('=');
    const bool keyed = equals != std::string_view::npos;
    const std::string key = keyed ? lower_case(trimmed(argument.substr(0, equals))) : "";
    const std::string value(keyed ? trimmed(argument.substr(equals + 1)) : "");
    const auto misuse = [&](const std::string& problem) {
      return columns.misuse(ERRCODE_INVALID_PARAMETER_VALUE, problem, kArgumentsHint);
    };
    if (key != "subject" && key != "name") {
      if (i > 1) throw misuse("has the unknown option \"" + std::string(argument) + "\"");
      if (!argument.empty()) plan.tenant = columns.single("tenant", std::string(argument));
    } else if (value.empty() || !seen.insert(key).second) {
      throw misuse("must give the option \"" + key + "\" one value");
    } else if (key == "subject") {
      plan.subject = columns.single(key, value);
    } else {
      plan.type_stem = chosen_type_stem(value, columns);
    }
  }
}

CapturePlan make_plan(const TriggerData& data) {
  const Trigger& trigger = *data.tg_trigger;
  const Oid root = hypertable_of(table_created_on(trigger.tgoid), trigger.tgname);
  const Columns columns(data.tg_relation, root, trigger.tgname);
  // It must be an AFTER trigger for each row. Before that point, another trigger could still change the row
  // or skip it.
  if (!TRIGGER_FIRED_AFTER(data.tg_event) || !TRIGGER_FIRED_FOR_ROW(data.tg_event)) {
    throw columns.misuse(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED, "must fire AFTER, FOR EACH ROW",
                         "Create it as AFTER INSERT OR UPDATE OR DELETE ON the table FOR EACH ROW.");
  }
  if (trigger.tgnargs == 0) {
    throw columns.misuse(ERRCODE_INVALID_PARAMETER_VALUE, "needs a list of columns", kArgumentsHint);
  }

  CapturePlan plan;
  name_origin(plan, root);
  plan.record =
      columns.project(trimmed(trigger.tgargs[0]) == "*" ? columns.all() : columns.listed(trigger.tgargs[0]));
  plan.key = columns.project(columns.primary_key());
  read_options(plan, trigger, columns);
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
