#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/envelope.h"
#include "core/failure.h"
#include "core/time.h"

namespace webhooks {

// A subscription's pending deliveries wait in lanes, which are served in rotation so that none starves
// another.
enum class Lane : std::uint8_t { kFirst, kRetry, kReplay, kTest };
inline constexpr std::array kLanes{Lane::kFirst, Lane::kRetry, Lane::kReplay, Lane::kTest};

// A pending row of the queue. Within a subscription, `event_at` names it.
struct Delivery {
  Lane lane = Lane::kFirst;
  bool limited = false;        // already put off once by a rate limit on its type
  bool token_refused = false;  // its last try got a 401 that did not count, so the next one does
  int attempts = 0;
  int spent = 0;  // the attempts that count towards max_attempts; a replay resets it
  Micros event_at = 0;
  Micros due = 0;
  Micros replayed_at = kLongAgo;
  std::optional<std::int64_t> order_key;
  std::uint64_t serial = 0;  // its number in NewDeliveries; 0 if it was read from the queue

  // Set when it is read into memory.
  std::string id;
  std::string message_id;                    // only where it is signed in place of `id`
  std::shared_ptr<const Envelope> envelope;  // null if the event was erased, or the template failed
  Detail template_failure = Detail::kNone;
  Micros published_at = 0;
  std::int64_t bytes = 0;
};

}  // namespace webhooks
