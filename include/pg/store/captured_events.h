#pragma once

// Events that the library writes for a caller who has no right to the tables.

#include "pg/support/datum.h"

namespace webhooks::pg {

struct CapturedEvent {
  std::string tenant;
  std::string type;
  std::string payload;
  std::string ordering_key;  // empty for none
  std::string subject;       // empty for none
};

Oid outbox_owner();
bool is_outbox(Oid relation);
bool is_about_outbox(const ErrorData& error);

// Inserts with the owner's rights. The outbox still holds the calling role to its tenants.
void insert_captured_event(Oid owner, const CapturedEvent& event);

// Queues a test event with the owner's rights, and returns the delivery's id. Each argument is a text.
std::string insert_test_event(Value subscription_id, Value type, Value payload);
// The body that such an event would be sent with.
std::string preview_test_event(Value subscription_id, Value type, Value payload);

}  // namespace webhooks::pg
