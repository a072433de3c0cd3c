#pragma once

#include "pg/pipeline/master_keys.h"
#include "pg/pipeline/results.h"
#include "pg/pipeline/senders.h"
#include "pg/store/transaction.h"

namespace webhooks::pg {

// Signs and sends what the scheduler picks, and decides what each result means. Only save_bookings() and
// restore_bookings() touch the database, so the rest can run in the middle of any transaction.
class Dispatcher {
 public:
  // `may_sign` is asked before each request.
  Dispatcher(Scheduler& scheduler, MasterKeys& keys, Results& results, std::function<bool()> may_sign);

  Senders& senders() { return senders_; }

  // Takes in results, and sends what may be sent.
  void dispatch();
  // Calls dispatch(), unless that has just run. It is cheap enough to call between any two rows.
  void keep_sending();
  // Sleeps until a result comes, the latch is set or the time is up, and then dispatches.
  void wait(Micros timeout);
  // Gives the scheduler back the deliveries that it has picked but that have not been sent yet.
  void recall();

  // Requests under a rate limit with a long period wait until their bookings are saved in the database.
  [[nodiscard]] bool has_unsaved_bookings() const { return !bookings_unsaved_.empty(); }
  void save_bookings(Transaction& transaction);
  void restore_bookings();

 private:
  const Dispatch* place(Dispatch dispatch);
  const Dispatch* save_or_send(AttemptPtr attempt);
  const Dispatch* send(AttemptPtr attempt);
  Signer* signer_if_ready(Attempt& attempt);
  void hand_over(AttemptPtr attempt, std::string_view url, std::string_view headers, std::string_view body);
  void take_result(AttemptPtr attempt, bool sender_lost);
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
  std::deque<AttemptPtr> bookings_unsaved_;
  std::deque<AttemptPtr> bookings_saved_;
  std::string headers_;

  // When dispatch() last began, by each clock, and when it ended by the steady one.
  Micros now_ = 0;
  Micros wall_time_ = 0;
  Micros steady_time_ = 0;
  Micros dispatched_at_ = 0;
  // When the attempts of this dispatch() start. That time is part of the history's key, so it must differ
  // from the stamp that a concurrent discard gives the same delivery.
  Micros stamp_ = 0;
};

}  // namespace webhooks::pg
