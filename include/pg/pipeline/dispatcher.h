#pragma once

#include "pg/pipeline/master_keys.h"
#include "pg/pipeline/results.h"
#include "pg/pipeline/senders.h"
#include "pg/store/transaction.h"

namespace webhooks::pg {

// Signs and sends what the scheduler picks, and decides what each answer means. Only the two calls for
// bookings touch the database, so the rest can run in the middle of any transaction.
class Dispatcher {
 public:
  // `may_sign` is asked before each request.
  Dispatcher(Scheduler& scheduler, MasterKeys& keys, Results& results, std::function<bool()> may_sign);

  Senders& senders() { return senders_; }

  // Takes in answers, and sends what may be sent.
  void dispatch();
  // The same, unless it has just been done. It is cheap enough to call between any two rows.
  void keep_sending();
  // Sleeps until an answer comes, the latch is set or the time is up, and then dispatches.
  void wait(Micros timeout);
  // Gives back what was picked but has not left yet.
  void recall();

  // Requests under a rate limit with a long period wait until they are booked in the database.
  [[nodiscard]] bool needs_booking() const { return !unbooked_.empty(); }
  void book(Transaction& transaction);
  void restore_bookings();

 private:
  const Dispatch* place(Dispatch dispatch);
  const Dispatch* book_or_send(AttemptPtr attempt);
  const Dispatch* send(AttemptPtr attempt);
  Signer* signer_if_ready(Attempt& attempt);
  void hand_over(AttemptPtr attempt, std::string_view url, std::string_view headers, std::string_view body);
  void answered(AttemptPtr attempt, bool sender_lost);
  void settle_unsent(AttemptPtr attempt, Decision decision);
  void hold(Attempt& attempt, Fault fault, Micros delay);
  void report(AttemptPtr attempt);

  // These are in dispatcher_oauth.cpp.
  bool authorize(AttemptPtr& attempt);
  void request_token(AttemptPtr attempt);
  void await_token(const SubscriptionPtr& subscription);
  void give_back(Dispatch& dispatch);
  bool take_token(AttemptPtr& attempt);
  void send_authorized(AttemptPtr attempt);
  std::optional<Decision> judge_token(Attempt& attempt);

  Scheduler& scheduler_;
  MasterKeys& keys_;
  Results& results_;
  const std::function<bool()> may_sign_;
  Senders senders_;
  std::mt19937_64 random_{std::random_device()()};
  std::deque<AttemptPtr> authorized_;  // those that have just fetched their token
  std::deque<AttemptPtr> unbooked_;
  std::deque<AttemptPtr> booked_;
  std::string headers_;

  // When dispatch() last began, by each clock, and when it ended by the steady one.
  Micros now_ = 0;
  Micros wall_time_ = 0;
  Micros steady_time_ = 0;
  Micros dispatched_at_ = 0;
};

}  // namespace webhooks::pg
