#include "pg/process/step.h"

#include "pg/shared/clock.h"

namespace webhooks::pg {

namespace {

std::string with_hint(const char* message, const std::string& hint) {
  return message + (hint.empty() ? "" : ". " + hint);
}

}  // namespace

void Step::run(const std::function<void()>& keep_sending, const std::function<bool()>& may_work) {
  std::string problem;
  bool locked = false;
  try {
    Transaction transaction(definition_.activity, keep_sending);
    if (!may_work()) return transaction.commit();
    definition_.work(transaction);
    rest_ = 0;
    failed_ = false;
    return;
  } catch (const Error& error) {
    problem = with_hint(error.what(), error.hint());
    locked = error.sqlstate() == ERRCODE_LOCK_NOT_AVAILABLE || error.sqlstate() == ERRCODE_QUERY_CANCELED;
  } catch (const std::exception& error) {
    problem = error.what();
  }
  roll_back();
  const std::string known = this->problem();
  if (definition_.rolled_back) definition_.rolled_back(!locked);
  rest_ = std::clamp(2 * rest_, 10 * kMillisecond, locked ? kSecond / 2 : 2 * kSecond);
  rests_until_ = current_time() + rest_;
  if (locked) return;
  failed_ = true;
  problem_ = std::string(definition_.activity) + " failed: " + problem;
  if (problem_ != known) report(WARNING, "webhooks: " + problem_);
}

}  // namespace webhooks::pg
