#include "pg/store/installation.h"

#include "pg/support/datum.h"

namespace webhooks::pg {

Installation Installation::read() {
  Installation installation;
  const char* version = call([&] {
    Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
                CStringGetDatum("webhooks"));
    SysScanDesc scan = systable_beginscan(catalog, ExtensionNameIndexId, true, nullptr, 1, &key);
    const char* found = "";
    if (HeapTuple tuple = systable_getnext(scan)) {
      bool null = false;
      installation.oid = reinterpret_cast<Form_pg_extension>(GETSTRUCT(tuple))->oid;
      found = TextDatumGetCString(heap_getattr(tuple, Anum_pg_extension_extversion, catalog->rd_att, &null));
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return found;
  });
  installation.version = version;
  return installation;
}

}  // namespace webhooks::pg
