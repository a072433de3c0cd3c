#pragma once

#include "pg/store/events.h"
#include "pg/store/table.h"

namespace webhooks::pg {

// A place among one tenant's rows of the outbox.
struct OutboxPosition {
  Micros relay_at = kLongAgo;
  Micros created_at = kLongAgo;
  auto operator<=>(const OutboxPosition&) const = default;
};

// Walks one tenant's places in order. Some hold rows that are deleted or not committed yet.
class OutboxCursor {
 public:
  OutboxCursor(Transaction& transaction, const std::string& tenant, OutboxPosition from);

  bool next() { return scan_.next(); }
  [[nodiscard]] OutboxPosition position() const;
  // The event at this place, if the snapshot sees one. A column that is null reads as empty.
  std::optional<Event> event();

  // Each acts on that event, and is false if another transaction has it.
  bool remove();
  bool postpone(Micros relay_at);

 private:
  Table& table_;
  Scan scan_;
  std::optional<Tuple> row_;
};

// The next tenant, in the order of their names, that has any place in the outbox.
std::optional<std::string> outbox_tenant_after(Transaction& transaction, const std::string& tenant);

}  // namespace webhooks::pg
