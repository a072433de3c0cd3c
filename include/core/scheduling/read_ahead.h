#pragma once

#include <deque>
#include <functional>

#include "core/scheduling/subscription.h"

namespace webhooks {

// Decides whose rows are read into memory next, within the byte limit. Subscriptions that are not responsive
// get only a share of that limit, because their rows stay in memory for a long time.
class ReadAhead {
 public:
  void set_limit(std::int64_t bytes);
  [[nodiscard]] std::int64_t bytes() const { return used_; }

  // Whether the lane has run low enough to be worth a read.
  [[nodiscard]] bool is_low(const Subscription& subscription, Lane lane) const;
  void want(const SubscriptionPtr& subscription);
  [[nodiscard]] bool has_wants() const { return !to_read_.empty(); }
  // Whether some subscriptions that found no memory might find it now.
  [[nodiscard]] bool has_memory_retries() const { return retries_left_ > 0 || shares_changed_; }
  void retry_for_memory();
  // Moves the subscription's bytes to the share of its new standing.
  void set_standing(Subscription& subscription, Standing standing);
  // Call this when the row for which the subscription found no memory may be gone.
  void forget_refusal(Subscription& subscription);

  // Reads a bounded amount, going round the tenants and their subscriptions. `is_open` says which lanes may
  // send now.
  void read(QueueReader& reader, Micros now, const std::function<bool(Subscription&, Lane)>& is_open,
            const std::function<void(const SubscriptionPtr&)>& done);
  void offer(Subscription& subscription, Delivery& delivery, bool open);
  void release(Subscription& subscription, Delivery& delivery);

 private:
  [[nodiscard]] std::size_t depth(const Subscription& subscription) const;
  [[nodiscard]] std::int64_t counted(std::int64_t size) const;
  [[nodiscard]] bool fits(const Subscription& subscription, std::int64_t bytes) const;
  [[nodiscard]] bool claims(const Subscription& subscription, std::int64_t bytes) const;
  [[nodiscard]] bool fits_share(const Subscription& subscription, std::int64_t bytes,
                                std::int64_t promised) const;
  [[nodiscard]] bool may_use_share(const Subscription& subscription, std::int64_t bytes) const;
  void wait_for_memory(const SubscriptionPtr& subscription);
  void leave_share_queue(Subscription& subscription);
  void note_shares_changed();
  void charge(Subscription& subscription, std::int64_t bytes);
  std::int64_t read_lane(QueueReader& reader, Subscription& subscription, Lane lane, Micros now);

  std::int64_t limit_ = 0;
  std::int64_t used_ = 0;
  std::int64_t huge_bytes_ = 0;  // of the one row in memory, if any, that takes over half of the limit
  ByStanding<std::int64_t> used_by_{};
  std::deque<std::shared_ptr<Tenant>> to_read_;
  ByStanding<SubscriptionList> share_queues_;  // those whose standing has used up its share
  bool shares_changed_ = false;
  SubscriptionList memory_queue_;  // those that found too little memory free
  std::size_t retries_left_ = 0;   // how many of those have not tried again since memory was last released
  // The claim: the subscription that has waited longest for memory, and the size of its row. Others leave
  // that much free, or a stream of small rows would keep a large one out for ever.
  SubscriptionPtr claimant_;
  std::int64_t claim_ = 0;
};

}  // namespace webhooks
