#pragma once

#include "core/scheduling/scheduler.h"
#include "pg/store/transaction.h"

namespace webhooks::pg {

// The deliveries that fan-out has made in the open transaction. Their queue rows are written just before it
// commits, so one that has succeeded by then never needs a row.
class NewDeliveries {
 public:
  explicit NewDeliveries(Scheduler& scheduler) : scheduler_(scheduler) {}

  void add(SubscriptionPtr subscription, Delivery delivery);
  [[nodiscard]] std::size_t size() const { return made_.size(); }

  // Offers the scheduler the deliveries that it has not been offered yet.
  void offer(Micros now);
  // Notes that a delivery has succeeded and needs no queue row. False if it was made by an earlier
  // transaction, and so has one.
  bool spare(const Delivery& delivery);
  void queue(Transaction& transaction);

  void committed(Micros now);
  // Takes back from the scheduler the deliveries that it has not sent. True if it had been offered any.
  bool rolled_back(Micros now);

  // How many of the deliveries that were offered lately are still in memory and likely to be sent soon.
  std::size_t waiting(Micros now);
  // Whether a fast subscription of the tenant has more deliveries than fit in memory, and is reading them
  // back from the queue. Any more that were made now would have to be read back too.
  bool is_catching_up(const std::string& tenant, Micros now);

 private:
  struct Made {
    SubscriptionPtr subscription;
    Delivery delivery;
    bool spared = false;
  };

  void clear();
  [[nodiscard]] bool is_fast_with_backlog(const Subscription& subscription) const;

  Scheduler& scheduler_;
  std::vector<Made> made_;
  std::size_t offered_ = 0;
  std::uint64_t first_serial_ = 1;
  std::unordered_map<SubscriptionPtr, Micros> offered_at_;
  // For each tenant, the subscription whose new delivery last did not fit in memory, and when that was.
  std::unordered_map<std::string, std::pair<SubscriptionPtr, Micros>> overflowed_;
};

}  // namespace webhooks::pg
