#pragma once

#include "core/time.h"
#include "pg/store/transaction.h"

namespace webhooks::pg {

// One kind of the worker's transactions. When it fails it rests, and the others go on.
class Step {
 public:
  explicit Step(const char* activity) : activity_(activity) {}

  // When something that is due at `due` may run.
  [[nodiscard]] Micros next(Micros due) const { return std::max(due, resting_until_); }
  void rest_until(Micros instant) { resting_until_ = std::max(resting_until_, instant); }
  // Why the last run failed, if it did. Meeting a user's lock is no problem.
  [[nodiscard]] const std::string& problem() const { return problem_; }

  enum class Outcome : std::uint8_t { kDone, kLocked, kFailed };
  using Work = std::function<void(Transaction&)>;  // it commits
  Outcome run(const std::function<void()>& breathe, const Work& work);

 private:
  const char* activity_;
  Micros resting_until_ = kLongAgo;
  Micros penalty_ = 0;
  std::string problem_;
};

}  // namespace webhooks::pg
