#include "pg/store/layout.h"

#include "pg/store/installation.h"

namespace webhooks::pg {

namespace {

constexpr const char* kRepairHint = "The row \"schema\" of webhooks.readiness() says how to put it back.";

[[noreturn]] void refuse(Relation relation, const std::string& trouble) {
  const bool updated = Installation::read().version == WEBHOOKS_VERSION;
  throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
              std::string("webhooks.") + RelationGetRelationName(relation) + " " + trouble,
              updated ? kRepairHint : "Run ALTER EXTENSION webhooks UPDATE.");
}

std::span<const ConstrCheck> checks_of(Relation table) {
  const TupleConstr* constraints = table->rd_att->constr;
  if (constraints == nullptr) return {};
  return {constraints->check, constraints->num_check};
}

AttrNumber find_column(Relation table, const Layout::Column& wanted) {
  for (int i = 0; i < RelationGetNumberOfAttributes(table); ++i) {
    const FormData_pg_attribute* column = TupleDescAttr(table->rd_att, i);
    if (std::strcmp(NameStr(column->attname), wanted.name) == 0 && column->atttypid == wanted.type &&
        column->attgenerated == '\0') {
      return column->attnum;
    }
  }
  refuse(table, std::string("has no column ") + wanted.name + " of the type " +
                    call([&] { return format_type_be(wanted.type); }));
}

}  // namespace

Oid relation_named(const char* name) {
  const Oid oid = get_relname_relid(name, get_namespace_oid("webhooks", false));
  if (oid == InvalidOid) {
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("webhooks.%s is missing", name),
            errhint("%s", kRepairHint));
  }
  return oid;
}

ColumnNumbers check_table(Relation table, const Layout& layout) {
  if (table->rd_rel->relkind != RELKIND_RELATION || table->rd_tableam != GetHeapamTableAmRoutine()) {
    refuse(table, "is not an ordinary table");
  }
  ColumnNumbers numbers{};
  std::ranges::transform(layout.columns, numbers.begin(),
                         [&](const Layout::Column& column) { return find_column(table, column); });
  const auto is_wanted = [&](const ConstrCheck& check) {
    return std::strcmp(check.ccname, layout.check) == 0;
  };
  if (layout.check != nullptr && std::ranges::none_of(checks_of(table), is_wanted)) {
    refuse(table, std::string("has no constraint ") + layout.check);
  }
  return numbers;
}

void check_index(Relation index, const IndexLayout& layout, Relation table, const ColumnNumbers& numbers) {
  const FormData_pg_index* facts = index->rd_index;
  bool fits = index->rd_rel->relam == BTREE_AM_OID && facts->indrelid == table->rd_id && facts->indisvalid &&
              facts->indnkeyatts == layout.key_count &&
              heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, nullptr) != layout.partial;
  for (int i = 0; fits && i < layout.key_count; ++i) {
    const Oid collation = index->rd_indcollation[i];
    const int key = layout.keys[i];
    const AttrNumber column = facts->indkey.values[i];
    fits = (key < 0 ? column == 0 && key == expression_of(index->rd_opcintype[i]) : column == numbers[key]) &&
           index->rd_indoption[i] == 0 && (collation == InvalidOid || collation == C_COLLATION_OID);
  }
  if (!fits) refuse(index, "is not the index that the extension made");
}

bool is_plain(Relation table, const Layout& layout) {
  std::size_t columns = 0;
  for (int i = 0; i < RelationGetNumberOfAttributes(table); ++i) {
    columns += TupleDescAttr(table->rd_att, i)->attisdropped ? 0 : 1;
  }
  const auto is_own = [&](const Trigger& trigger) {
    return layout.own_trigger != nullptr && std::strcmp(trigger.tgname, layout.own_trigger) == 0;
  };
  const TriggerDesc* triggers = table->trigdesc;
  return (triggers == nullptr ||
          std::all_of(triggers->triggers, triggers->triggers + triggers->numtriggers, is_own)) &&
         table->rd_rules == nullptr && columns == layout.columns.size() &&
         checks_of(table).size() == (layout.check != nullptr ? 1 : 0);
}

}  // namespace webhooks::pg
