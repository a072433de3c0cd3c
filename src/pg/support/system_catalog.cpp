#include "pg/support/system_catalog.h"

#include "pg/support/guard.h"

namespace webhooks::pg {

Oid CatalogLookup::read(Oid key, AttrNumber column) const {
  return call([&] {
    Relation table = table_open(catalog, AccessShareLock);
    ScanKeyData condition;
    ScanKeyInit(&condition, key_column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key));
    SysScanDesc scan = systable_beginscan(table, index, true, snapshot, 1, &condition);
    HeapTuple row = systable_getnext(scan);
    bool null = false;
    const Oid found =
        row != nullptr ? DatumGetObjectId(heap_getattr(row, column, table->rd_att, &null)) : InvalidOid;
    systable_endscan(scan);
    table_close(table, AccessShareLock);
    return found;
  });
}

}  // namespace webhooks::pg
