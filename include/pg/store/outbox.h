#pragma once

#include "pg/store/events.h"
#include "pg/store/table.h"
#include "pg/support/value_error.h"

namespace webhooks::pg {

namespace outbox {
enum Column {
  kId,
  kTenant,
  kType,
  kPayload,
  kVersion,
  kOrderingKey,
  kSubject,
  kDeliverAt,
  kCreatedAt,
  kRelayAt,
  kChannels,
  kPublishedAt,
  kColumnCount
};
}

using OutboxRow = std::array<Value, outbox::kColumnCount>;

// For an error about that column.
Field outbox_field(outbox::Column column);

// A place among one tenant's rows of the outbox.
struct OutboxPosition {
  Micros relay_at = kLongAgo;
  Micros created_at = kLongAgo;
  auto operator<=>(const OutboxPosition&) const = default;
};

// Walks one tenant's index entries in order. Some belong to rows that are deleted or not committed yet.
class OutboxCursor {
 public:
  OutboxCursor(Transaction& transaction, const std::string& tenant, OutboxPosition from);

  bool next() { return scan_.next(); }
  [[nodiscard]] OutboxPosition position() const;
  // The event at this place, if the snapshot sees one. A column that is null reads as empty.
  std::optional<Event> event();

  // Each acts on the row that event() returned, and is false if another transaction has locked or changed it.
  bool remove();
  bool postpone(Micros relay_at);

 private:
  Table& table_;
  Scan scan_;
  std::optional<Tuple> row_;
};

// For the collector, which has checked its rows and tells the worker of them.
class OutboxWriter {
 public:
  explicit OutboxWriter(Transaction& transaction);

  // The relay takes the row at `relay_at`, which is a stamp or else a time to come.
  void insert(OutboxRow row, Micros relay_at);

 private:
  Table& table_;
  std::set<OutboxPosition> scheduled_;  // by this writer, whose rows the index does not have yet
};

// The next tenant, in the order of their names, that has an index entry in the outbox. Its row may be
// deleted.
std::optional<std::string> outbox_tenant_after(Transaction& transaction, const std::string& tenant);

}  // namespace webhooks::pg
