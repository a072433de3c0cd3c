#pragma once

#include <cstddef>

#include "core/time.h"

namespace webhooks::sender {

// What decides whether a host gets one more connection.
struct Crowding {
  int running;     // requests on the host's connections
  Micros latency;  // of its recent requests, once they had a connection
  int running_in_all;
  bool connections_are_short;  // so that a new one may soon close another host's
};

// How long requests must have waited for a host's connections before it gets another. A handshake costs as
// much as fifty requests, so it pays only where more requests at once would make the work go faster.
constexpr Micros patience(const Crowding& now) {
  constexpr Micros kQuickAnswer = 15 * kMillisecond;
  constexpr int kEnoughToKeepBusy = 24;  // requests to quick hosts
  if (now.running == 0) return 0;
  if (now.latency < kQuickAnswer && now.running_in_all >= kEnoughToKeepBusy) return 2 * kSecond;
  return now.connections_are_short ? 200 * kMillisecond / now.running : 0;
}

}  // namespace webhooks::sender
