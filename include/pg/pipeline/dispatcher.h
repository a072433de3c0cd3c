#pragma once

#include "pg/pipeline/master_keys.h"
#include "pg/pipeline/recorder.h"
#include "pg/pipeline/senders.h"

namespace webhooks::pg {

// Signs and sends what the scheduler picks, and judges the answers. Only book() touches the database,
// so the rest can run in the middle of any transaction.
class Dispatcher {
 public:
  Dispatcher(Scheduler& scheduler, MasterKeys& keys, Recorder& recorder);

  Senders& senders() { return senders_; }

  // Takes in answers and, as long as `may_sign` says so, sends.
  void pump(const std::function<bool()>& may_sign);

  // Requests under a long rate limit wait until they are on record.
  [[nodiscard]] bool needs_booking() const { return !unbooked_.empty(); }
  void book(Transaction& transaction);
  void restore_bookings();
  // Gives back what was picked but has not left yet.
  void recall();

 private:
  const Dispatch* place(Dispatch dispatch);
  const Dispatch* send(AttemptPtr attempt);
  void answered(AttemptPtr attempt, bool sender_lost);
  void settle_unsent(AttemptPtr attempt, Judgement judgement);
  void hold(Attempt& attempt, Fault fault, Micros delay);

  Scheduler& scheduler_;
  MasterKeys& keys_;
  Recorder& recorder_;
  Senders senders_;
  std::mt19937_64 random_{std::random_device()()};
  std::deque<AttemptPtr> unbooked_;
  std::deque<AttemptPtr> booked_;
  std::string headers_;
  Micros now_ = 0;
};

}  // namespace webhooks::pg
