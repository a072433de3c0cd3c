#pragma once

#include "pg/pipeline/step.h"
#include "pg/support/query.h"

namespace webhooks::pg {

// Expiry, retention and operational events. Each is a SQL function that does a bounded part of a pass.
class Chores {
 public:
  Chores();

  [[nodiscard]] Micros due_at() const;
  // Runs one that is due.
  void run(Micros now, const std::function<void(Step&, const Step::Work&)>& take);
  void hurry();
  [[nodiscard]] std::string problem() const;

 private:
  struct Chore {
    Step step;
    Query query;
    Micros gap;
    Micros position = kLongAgo;
    Micros due_at = kLongAgo;
    Micros cost = 0;  // of this pass so far
  };

  std::vector<Chore> chores_;
};

}  // namespace webhooks::pg
