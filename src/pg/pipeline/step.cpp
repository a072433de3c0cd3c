#include "pg/pipeline/step.h"

namespace webhooks::pg {

Step::Outcome Step::run(const std::function<void()>& breathe, const Work& work) {
  std::string problem;
  bool locked = false;
  try {
    Transaction transaction(activity_, breathe);
    work(transaction);
    penalty_ = 0;
    problem_.clear();
    return Outcome::kDone;
  } catch (const Error& error) {
    problem = error.what();
    locked = error.sqlstate() == ERRCODE_LOCK_NOT_AVAILABLE || error.sqlstate() == ERRCODE_QUERY_CANCELED;
  } catch (const std::exception& error) {
    problem = error.what();
  }
  roll_back();
  penalty_ = std::clamp(2 * penalty_, 10 * kMillisecond, locked ? kSecond / 2 : 2 * kSecond);
  rest_until(GetCurrentTimestamp() + penalty_);
  if (locked) return Outcome::kLocked;
  problem = std::string(activity_) + " failed: " + problem;
  if (std::exchange(problem_, problem) != problem) report(WARNING, "webhooks: " + problem);
  return Outcome::kFailed;
}

}  // namespace webhooks::pg
