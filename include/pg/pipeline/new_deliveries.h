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

  // Gives the scheduler those that it has not had yet.
  void offer(Micros now);
  // Leaves out the queue row of a delivery that has succeeded. False unless it is one of these.
  bool spare(const Delivery& delivery);
  void queue(Transaction& transaction);

  void committed(Micros now);
  // Takes back from the scheduler what it has not sent. True if it had been given any.
  bool rolled_back(Micros now);

  // How many of the deliveries that were offered lately still wait to be sent.
  std::size_t waiting(Micros now);
  // Whether the tenant is working fast through deliveries that had to be read back. Any more that were made
  // now would have to be read back too.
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
  std::unordered_map<SubscriptionPtr, Micros> supplied_at_;
  std::unordered_map<std::string, std::pair<SubscriptionPtr, Micros>>
      overflowed_;  // by tenant: which one, and when
};

}  // namespace webhooks::pg
