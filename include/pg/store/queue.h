#pragma once

// Deliveries and events between their rows and memory.

#include "core/scheduling/backlog.h"
#include "pg/store/transaction.h"

namespace webhooks::pg {

// An event's columns. They borrow from the row that they were read from.
struct Event {
  Micros at;
  Micros created_at;
  Micros due;
  std::string_view id;
  std::string_view type;
  std::string_view version;
  std::string_view ordering_key;
  Value payload;

  static Event read(const Tuple& row);
  [[nodiscard]] std::shared_ptr<const Envelope> envelope() const;
};

std::optional<Tuple> find_event(Transaction& transaction, Micros at);

// A row of _queue, as it is to be written.
struct QueueRow {
  const Delivery& delivery;
  std::string_view subscription_id;
  bool dead = false;
  Value last_status{InvalidOid, 0, true};
  Value last_error{InvalidOid, 0, true};

  void insert(Table& queue) const;
  Write update(Table& queue, RowId row) const;

 private:
  template <class Store>
  auto write(Store store) const;
};

class StoredQueue : public QueueReader {
 public:
  explicit StoredQueue(Transaction& transaction) : transaction_(transaction) {}

  bool scan(const std::string& subscription, Lane lane, Position& from, const Visit& visit) override;
  std::optional<Delivery> first_of_key(const std::string& subscription, std::int64_t key,
                                       Micros from) override;
  bool load(Delivery& delivery, const std::function<bool(std::int64_t)>& fits) override;

 private:
  struct Loaded {
    std::shared_ptr<const Envelope> envelope;
    Micros published_at = 0;
    std::int64_t bytes = 0;
  };

  Transaction& transaction_;
  std::unordered_map<Micros, Loaded> loaded_;  // an event's deliveries share one copy
};

}  // namespace webhooks::pg
