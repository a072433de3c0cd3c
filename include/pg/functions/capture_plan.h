#pragma once

// What the capture trigger needs from its arguments and the system catalogs, worked out once.

#include "pg/support/guard.h"

namespace webhooks::pg {

// Some of a table's columns, as a record type of their own.
struct Projection {
  std::vector<AttrNumber> columns;
  int32 typmod = -1;
};

// A session setting that changes how values are written.
struct OutputSetting {
  const char* name;
  const char* value;
};

struct CapturePlan {
  // On a partition or a hypertable's chunk, these name the table that the trigger was created on.
  std::string type_stem;    // "orders."
  std::string key_stem;     // "public.orders:"
  std::string json_origin;  // the members "schema" and "table"

  Projection record;
  Projection key;  // empty without a primary key
  AttrNumber tenant = InvalidAttrNumber;
  AttrNumber subject = InvalidAttrNumber;
  std::vector<OutputSetting> settings;  // those that matter to these columns
  Oid owner = InvalidOid;               // of the outbox
};

// Shared, because a cast that runs under one plan may alter the table and fire the trigger again.
std::shared_ptr<const CapturePlan> capture_plan(const TriggerData& trigger);

}  // namespace webhooks::pg
