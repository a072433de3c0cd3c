#include "pg/store/administration.h"

#include "pg/support/query.h"

namespace webhooks::pg {

StoredMode read_mode() {
  static Query query("SELECT * FROM webhooks._worker_mode");
  StoredMode mode;
  query.each([&](Row& row) {
    mode = {row.get<bool>("active"),      row.get<bool>("fresh"),      row.get<bool>("relay"),
            row.get<bool>("fanout"),      row.get<bool>("delivery"),   row.get("restored_before", kLongAgo),
            row.get<Micros>("retention"), row.get<bool>("has_sources")};
  });
  return mode;
}

StoredChanges take_changes() {
  static Query take("SELECT * FROM webhooks._take_changes()");
  StoredChanges changes;
  take.each([&](Row& row) {
    const auto kind = row.next<std::string_view>();
    changes.any = true;
    changes.tenants |= kind == "tenants";
    changes.profiles |= kind == "profiles";
    if (auto id = row.next<std::string>(); !id.empty()) changes.subscriptions.push_back(std::move(id));
  });
  return changes;
}

bool has_changes() {
  static Query any("SELECT EXISTS (SELECT FROM webhooks._change)");
  return any.value<bool>();
}

std::vector<StoredProfile> read_profiles() {
  // Until ALTER EXTENSION UPDATE the table has no allow_http, and that name then means the outer column.
  static Query all(
      "SELECT profile.* FROM (SELECT false AS allow_http) absent, LATERAL ("
      "SELECT name, ports, pg_catalog.array_to_string(networks, ','), proxy, ca_file, client_cert_file, "
      "client_key_file, allow_http FROM webhooks.egress_profiles) profile ORDER BY name");
  std::vector<StoredProfile> profiles;
  all.each([&](Row& row) {
    profiles.push_back({row.next<std::string>(), row.next<std::vector<std::uint16_t>>(),
                        row.next<std::string>(), row.next<std::string>(), row.next<std::string>(),
                        row.next<std::string>(), row.next<std::string>(), row.next<bool>()});
  });
  return profiles;
}

}  // namespace webhooks::pg
