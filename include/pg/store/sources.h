#pragma once

// The sources of this database, and what the collector has found at each.

#include "core/time.h"
#include "pg/support/postgres.h"

namespace webhooks::pg {

struct StoredSource {
  std::string id;
  std::string name;
  std::string sealed_conninfo;
  Micros poll_interval;
  std::string installation;  // this one
  bool moved_here;
};

struct SourceStatus {
  std::string state = "starting";
  std::optional<std::int64_t> depth;
  Micros oldest_at = kNever;
  std::optional<std::int64_t> refused;
  Micros collected_at = kLongAgo;
  std::string error;  // in UTF-8
  bool operator==(const SourceStatus&) const = default;
};

// Also forgets the status of sources that are gone.
std::vector<StoredSource> read_sources();

// What is unknown in `status`, and a `seen_at` of kLongAgo, leave the stored value alone.
void save_status(std::string_view source_id, const SourceStatus& status, Micros seen_at);

}  // namespace webhooks::pg
