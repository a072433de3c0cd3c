#pragma once

#include "core/attempt.h"
#include "pg/store/transaction.h"

namespace webhooks::pg {

// Attempts, and the ends of deliveries. Do not use the object after its transaction has been refreshed or
// committed.
class History {
 public:
  explicit History(Transaction& transaction);

  // `ends_delivery` is false if the delivery has moved on without this attempt, which is then only logged.
  void insert(const Attempt& attempt, bool ends_delivery);

 private:
  std::int64_t store_context(const Attempt& attempt);

  Table& rows_;
  Table& contexts_;
  std::unordered_set<std::int64_t> stored_contexts_;
};

}  // namespace webhooks::pg
