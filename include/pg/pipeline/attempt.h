#pragma once

#include "pg/pipeline/catalog.h"

namespace webhooks::pg {

// A delivery on its way from the scheduler, through a sender, to the history.
struct Attempt {
  Dispatch dispatch;
  std::string id;  // empty if no request was made
  std::string key_ids;
  std::string profile;
  std::string challenged_url;  // empty for any other event
  unsigned revision = 0;
  Micros started_at = 0;
  Micros timeout = 0;
  Result result;
  Judgement judgement;

  [[nodiscard]] Subscription& subscription() const { return *dispatch.subscription; }
  // What `error` columns show.
  [[nodiscard]] std::string error() const {
    if (result.status == 0) return std::string(failure_code(result.failure));
    return result.status / 100 == 2 ? "" : "http_" + std::to_string(result.status);
  }
};

using AttemptPtr = std::unique_ptr<Attempt>;

}  // namespace webhooks::pg
