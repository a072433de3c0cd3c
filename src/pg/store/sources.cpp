#include "pg/store/sources.h"

#include "pg/support/query.h"

namespace webhooks::pg {

std::vector<StoredSource> read_sources() {
  static Query forget(
      "DELETE FROM webhooks._source_status WHERE source_id NOT IN (SELECT id FROM webhooks._source)");
  static Query all(
      "SELECT id, name, conninfo, webhooks._micros(poll_interval), webhooks._identity(), "
      "moved_to = webhooks._identity() FROM webhooks._source");
  forget.run();
  std::vector<StoredSource> sources;
  all.each([&](Row& row) {
    sources.push_back({row.next<std::string>(), row.next<std::string>(), row.next<std::string>(),
                       row.next<Micros>(), row.next<std::string>(), row.next<bool>()});
  });
  return sources;
}

void save_status(std::string_view source_id, const SourceStatus& status, Micros seen_at) {
  static Query save(
      "INSERT INTO webhooks._source_status AS s "
      "(source_id, state, depth, oldest_at, refused, seen_at, collected_at, error) "
      "VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (source_id) DO UPDATE "
      "SET state = $2, depth = coalesce($3, s.depth), "
      "oldest_at = CASE WHEN $3 IS NULL THEN s.oldest_at ELSE $4 END, "
      "refused = coalesce($5, s.refused), seen_at = coalesce($6, s.seen_at), "
      "collected_at = coalesce($7, s.collected_at), error = $8");
  save.run(source_id, std::string_view(status.state), status.depth, unless_infinite(status.oldest_at),
           status.refused, unless_infinite(seen_at), unless_infinite(status.collected_at),
           unless_empty(from_utf8(status.error)));
}

}  // namespace webhooks::pg
