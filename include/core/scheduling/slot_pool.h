#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "core/time.h"

namespace webhooks {

struct Subscription;
using SubscriptionPtr = std::shared_ptr<Subscription>;

// What a subscription's latest requests say about how long its next one will hold a slot, best first.
enum class Standing : std::uint8_t {
  kResponsive,  // its latest request ended within a second
  kSlow,        // it was answered, but later than that
  kUntried,
  kUnresponsive,  // it timed out, or took over a second to fail without an answer
};
inline constexpr std::array kStandings{Standing::kResponsive, Standing::kSlow, Standing::kUntried,
                                       Standing::kUnresponsive};

template <class T>
struct ByStanding : std::array<T, kStandings.size()> {
  T& of(Standing standing) { return (*this)[static_cast<std::size_t>(standing)]; }
  [[nodiscard]] const T& of(Standing standing) const { return (*this)[static_cast<std::size_t>(standing)]; }
  [[nodiscard]] T sum_from(Standing best) const {
    T sum{};
    for (const Standing standing : kStandings) sum += standing >= best ? of(standing) : T{};
    return sum;
  }
};

enum class SlotKind : std::uint8_t { kNone, kRegular, kExpress, kSteady };

// Divides the slots of the database, a host or a tenant among the standings. A request cannot be taken back,
// so the only defence against receivers that hang is never to give them all the slots.
//
// Regular slots go out in fair order. Each standing has a share of them, which also covers all worse
// standings, so some are always left for a better one.
//
// Express slots are for when thousands of subscriptions of one standing are waiting, and nothing but a
// request can tell which of them work. They go to the subscription that came last, so that a healthy newcomer
// need not wait for all the others. They are given out so slowly that they do not run out before the first of
// them times out.
//
// A steady subscription, which is answering right now, needs neither kind. But thousands of those could begin
// to hang at once. So the database's pool counts their requests too, and stops admitting them this way while
// its express slots are still free.
class SlotPool {
 public:
  // The applicant with the highest priority gets the next express slot. One whose latest answers were quick
  // goes first, and then the one that came last.
  using Priority = std::pair<bool, std::uint64_t>;

  struct Applicant {
    Standing standing = Standing::kUntried;
    std::optional<Priority> express;  // only for one that holds none of the pool's slots
  };
  struct Place {
    Applicant applicant;
    std::multimap<double, SubscriptionPtr>::iterator entry;
  };

  [[nodiscard]] bool is_filled_by_steady(int limit) const;
  [[nodiscard]] SlotKind slot_for(const Applicant& applicant, int limit, Micros now) const;
  void take(Standing standing, SlotKind kind, int limit, Micros timeout, Micros now);
  void release(Standing standing, SlotKind kind, Micros held_for);

  // An applicant with twice the `cost` waits twice as long for a regular slot.
  Place enqueue(const SubscriptionPtr& subscription, const Applicant& applicant, double cost);
  void dequeue(const Place& place);
  [[nodiscard]] bool has_queue() const;
  // A waiting subscription for which there is a slot now, or null. The caller dequeues it.
  SubscriptionPtr next(int limit, Micros now);
  // When next() may find one although no slot has been released.
  [[nodiscard]] Micros next_express_at(int limit) const;
  void clear() { queues_ = {}; }

  Micros timer = kNever;  // when the scheduler will next look at the queues; kLongAgo once that is due

 private:
  struct Queue {
    std::multimap<double, SubscriptionPtr> regular;  // by the virtual time at which each is due
    std::map<Priority, SubscriptionPtr> express;
    double virtual_time = 0;
  };

  void count(Standing standing, SlotKind kind, int change);
  [[nodiscard]] bool has_regular(Standing standing, int limit) const;
  [[nodiscard]] Micros express_at(Standing standing, int limit) const;

  int steady_ = 0;
  ByStanding<int> regular_{};
  ByStanding<int> express_{};
  ByStanding<Micros> express_from_{};
  std::unique_ptr<ByStanding<Queue>> queues_;  // made when first needed, since most pools never fill
};

// A request that ends within this time has not kept anyone waiting for long.
inline constexpr Micros kResponsiveWithin = kSecond;

}  // namespace webhooks
