// The statements here run as the owner under the caller's search_path. So they name no operator or type, and
// qualify every other name.

#include "pg/store/captured_events.h"

#include "pg/store/grants.h"
#include "pg/store/layout.h"
#include "pg/support/query.h"
#include "pg/support/run_as.h"

namespace webhooks::pg {

Oid outbox_owner() {
  return call([] {
    Relation relation = table_open(relation_named(kOutboxName), AccessShareLock);
    const Oid owner = relation->rd_rel->relowner;
    table_close(relation, AccessShareLock);
    return owner;
  });
}

bool is_outbox(Oid relation) {
  return call([&] {
    const char* name = get_rel_name(relation);
    return name != nullptr && std::strcmp(name, kOutboxName) == 0 &&
           get_rel_namespace(relation) == get_namespace_oid("webhooks", true) &&
           OidIsValid(get_extension_oid("webhooks", true));
  });
}

bool is_about_outbox(const ErrorData& error) {
  return error.schema_name != nullptr && error.table_name != nullptr &&
         std::strcmp(error.schema_name, "webhooks") == 0 && std::strcmp(error.table_name, kOutboxName) == 0;
}

void insert_captured_event(Oid owner, const CapturedEvent& event) {
  static Query insert(
      "INSERT INTO webhooks.outbox (tenant, type, payload, ordering_key, subject) "
      "VALUES ($1, $2, $3, $4, $5)");
  note_current_role();  // logical replication fires a trigger without passing any hook
  run_as(owner, [&] {
    insert.run(std::string_view(event.tenant), std::string_view(event.type),
               Value{JSONOID, to_value(std::string_view(event.payload)).datum},
               unless_empty(event.ordering_key), unless_empty(event.subject));
  });
}

std::string insert_test_event(Value subscription_id, Value type, Value payload) {
  static Query send("SELECT webhooks._send_test($1, $2, $3)");
  std::string delivery_id;
  run_as(outbox_owner(), [&] { delivery_id = send.value<std::string>(subscription_id, type, payload); });
  return delivery_id;
}

std::string preview_test_event(Value subscription_id, Value type, Value payload) {
  static Query preview("SELECT webhooks._preview($1, $2, $3)");
  std::string body;
  run_as(outbox_owner(), [&] { body = preview.value<std::string>(subscription_id, type, payload); });
  return body;
}

}  // namespace webhooks::pg
