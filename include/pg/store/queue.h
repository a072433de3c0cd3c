#pragma once

// The deliveries that are still owed.

#include "core/attempt.h"
#include "pg/store/events.h"
#include "pg/store/write.h"

namespace webhooks::pg {

// Do not use the object after its transaction has been refreshed or committed.
class Queue : public QueueReader {
 public:
  explicit Queue(Transaction& transaction);

  // With an error, the delivery is a dead letter from the start.
  void insert(const Subscription& subscription, const Delivery& delivery, std::string_view error = {});
  // Applies the attempt's decision: removes its delivery, marks it dead, or sets the time of its next
  // attempt. It also returns kGone if the delivery has been replayed or has expired since it was read.
  Write settle(const Attempt& attempt);

  bool scan(const std::string& subscription, Lane lane, Position& from, const Visit& visit) override;
  std::optional<Delivery> first_of_key(const std::string& subscription, std::int64_t key,
                                       Micros from) override;
  bool load(const Subscription& subscription, Delivery& delivery,
            const std::function<bool(std::int64_t)>& fits) override;

 private:
  Table& table_;
  EventStore events_;
  std::unordered_map<Micros, std::shared_ptr<const Envelope>> envelopes_;  // an event's deliveries share one
};

// What the health views need to know of a row.
struct OwedDelivery {
  std::int64_t subscription_key;
  Micros event_at;
  Micros due;
  char lane;  // as SQL writes it
  bool limited;
  std::optional<std::int64_t> order_key;
};

// For a backend: visits the rows of these subscriptions, or all rows, in no order. It is quicker without
// their order keys.
void each_owed(const std::optional<std::vector<std::string_view>>& subscriptions, bool with_order_keys,
               const std::function<void(const OwedDelivery&)>& visit);

}  // namespace webhooks::pg
