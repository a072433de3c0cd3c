#pragma once

#include "core/time.h"
#include "pg/store/transaction.h"

namespace webhooks::pg {

// One kind of the worker's transactions. When it fails it rests, and the other steps go on.
class Step {
 public:
  using Work = std::function<void(Transaction&)>;

  struct Definition {
    const char* activity;
    std::function<Micros()> due_at;
    Work work;  // it commits
    // Called after a rollback, with false if the cause was only a user's lock.
    std::function<void(bool by_error)> rolled_back = {};
    bool is_cleanup = false;  // its failure does not keep anything from being sent
    // Whether runs succeed only because they leave out what made an earlier one fail.
    std::function<bool()> avoids_failure = [] { return false; };
  };

  explicit Step(Definition definition) : definition_(std::move(definition)) {}

  [[nodiscard]] Micros due_at() const { return std::max(definition_.due_at(), rests_until_); }
  // `may_work` is asked inside the transaction.
  void run(const std::function<void()>& keep_sending, const std::function<bool()>& may_work);

  // Why the last run failed, if it did. Meeting a user's lock is no problem.
  [[nodiscard]] std::string problem() const {
    return failed_ || definition_.avoids_failure() ? problem_ : "";
  }
  [[nodiscard]] bool is_cleanup() const { return definition_.is_cleanup; }

 private:
  Definition definition_;
  Micros rests_until_ = kLongAgo;
  Micros rest_ = 0;  // doubles with each failure in a row
  bool failed_ = false;
  std::string problem_;  // of the latest failure
};

}  // namespace webhooks::pg
