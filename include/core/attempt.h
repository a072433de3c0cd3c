#pragma once

#include <memory>
#include <string>

#include "core/scheduling/scheduler.h"

namespace webhooks {

// A delivery on its way from the scheduler, through a sender, to the history.
struct Attempt {
  Dispatch dispatch;
  bool sent = false;  // false if its event was erased, its template failed, or a rate limit put it off
  std::string key_ids;
  std::string profile;
  std::string challenged_url;  // empty unless the event is a challenge
  unsigned revision = 0;       // of the target that it was sent to
  Micros started_at = 0;
  Micros sent_at = 0;  // the same moment on the steady clock
  Micros timeout = 0;
  bool fetches_token = false;       // the request in flight is for an OAuth2 token, not yet the delivery
  std::uint32_t token_wait_us = 0;  // how long that request took
  TokenPtr token;
  Result result;
  Decision decision;

  [[nodiscard]] Subscription& subscription() const { return *dispatch.subscription; }
  [[nodiscard]] const Delivery& delivery() const { return dispatch.delivery; }

  // What `error` columns show.
  [[nodiscard]] std::string error() const {
    if (decision.outcome == Outcome::kErased) return "erased";
    if (result.status == 0) return std::string(failure_code(result.failure));
    return decision.outcome == Outcome::kSucceeded ? "" : "http_" + std::to_string(result.status);
  }

  // What `detail` columns show.
  [[nodiscard]] std::string_view detail() const {
    return decision.outcome == Outcome::kSucceeded ? "" : detail_code(result.detail);
  }

  // The state in which it ends its delivery; empty if the delivery stays in the queue.
  [[nodiscard]] std::string_view final_state() const {
    if (decision.outcome == Outcome::kSucceeded) return "succeeded";
    if (decision.outcome == Outcome::kErased) return "discarded";
    return delivery().lane == Lane::kTest && is_dead(decision.outcome) ? "dead" : "";
  }

  [[nodiscard]] bool makes_dead_letter() const { return is_dead(decision.outcome) && final_state().empty(); }
};

using AttemptPtr = std::unique_ptr<Attempt>;

}  // namespace webhooks
