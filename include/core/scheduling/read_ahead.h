#pragma once

#include <deque>
#include <functional>

#include "core/scheduling/subscription.h"

namespace webhooks {

// Decides whose rows are read into memory next, within the byte limit.
class ReadAhead {
 public:
  void set_limit(std::int64_t bytes);
  [[nodiscard]] std::int64_t bytes() const { return used_; }

  // Whether the lane has run low enough to be worth a read.
  [[nodiscard]] bool is_low(const Subscription& subscription, Lane lane) const;
  void want(const SubscriptionPtr& subscription);
  [[nodiscard]] bool has_wants() const { return !hungry_.empty(); }
  // Whether some that found no memory might find it now.
  [[nodiscard]] bool has_starved() const { return untried_ > 0; }
  void retry_starved();
  // The row for which the subscription found no memory may be gone.
  void forget_refusal(Subscription& subscription);

  // Reads a bounded amount, tenants and their subscriptions in turn. `is_open` says which lanes may send now.
  void read(QueueReader& reader, Micros now, const std::function<bool(Subscription&, Lane)>& is_open,
            const std::function<void(const SubscriptionPtr&)>& done);
  void offer(Subscription& subscription, Delivery& delivery, bool open);
  void release(Subscription& subscription, Delivery& delivery);

 private:
  [[nodiscard]] std::size_t depth(const Subscription& subscription) const;
  [[nodiscard]] bool fits(const Subscription& subscription, std::int64_t bytes) const;
  [[nodiscard]] bool claims(const Subscription& subscription, std::int64_t bytes) const;
  void charge(Subscription& subscription, std::int64_t bytes);
  std::int64_t feed(QueueReader& reader, Subscription& subscription, Lane lane, Micros now);

  std::int64_t limit_ = 0;
  std::int64_t used_ = 0;
  std::deque<std::shared_ptr<Tenant>> hungry_;
  Line starved_;
  std::size_t untried_ = 0;  // of those, since room may last have grown
  // The subscription that has starved longest, and the size of its row. Others leave that much room.
  SubscriptionPtr claimant_;
  std::int64_t claim_ = 0;
};

}  // namespace webhooks
