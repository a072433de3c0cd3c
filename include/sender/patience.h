#pragma once

// When a host gets one more connection. A handshake costs as much as fifty requests, so a host that has a
// connection gets another only where more requests at once would make the work go faster.

#include <algorithm>
#include <cstddef>

#include "core/time.h"

namespace webhooks::sender {

struct HostLoad {
  int running = 0;                // requests on its connections
  Micros latency = kNever;        // of its recent requests, once they had a connection
  Micros answered_at = kLongAgo;  // when the latest of them ended
  Micros waits_since = 0;         // since when requests have waited without a break or a new connection
  int lost = 0;                   // connections that ended while requests waited, and have not been replaced

  [[nodiscard]] constexpr bool needs_connection() const { return running == 0 || lost > 0; }

  void note_handshake(Micros now) {
    waits_since = now;
    lost = std::max(lost - 1, 0);
  }

  // The estimate falls faster than it rises, so that a moment of load here does not make a host seem slow.
  void note_answer(Micros took, Micros now) {
    if (latency == kNever) latency = took;
    latency = took < latency ? (took + std::min(latency, 3 * took)) / 2 : latency + (took - latency) / 8;
    answered_at = now;
  }
};

struct SenderLoad {
  int running = 0;
  std::size_t connections = 0;
  // Each handshake puts this off by 10 ms, to at most 250 ms from now. Extra connections wait for it.
  Micros rested_at = kLongAgo;
  // This runs ahead of the clock by 50 ms for each host that got its first connection, up to a second.
  Micros first_connections = kLongAgo;

  void note_handshake(bool first, Micros now) {
    constexpr Micros kGap = 10 * kMillisecond;
    rested_at = std::clamp(rested_at + kGap, now + kGap, now + 25 * kGap);
    if (first) first_connections = std::clamp(first_connections + 5 * kGap, now + 5 * kGap, now + kSecond);
  }
  // Whether connections are few, and will not be many in a moment.
  [[nodiscard]] constexpr bool has_room(Micros now) const {
    return connections < 128 && first_connections < now + kSecond / 2;
  }
};

constexpr Micros next_connection_at(const HostLoad& host, const SenderLoad& sender, Micros now) {
  constexpr int kEnoughToKeepBusy = 6;  // requests to quick hosts
  constexpr Micros kQuick = 15 * kMillisecond;
  constexpr Micros kPatience = 200 * kMillisecond;
  if (host.needs_connection() || sender.has_room(now)) return now;
  const bool quick = host.latency < kQuick && now < host.answered_at + kPatience;
  // The quicker the host, the more one connection carries: the wait is 1 s at 15 ms, and 15 s at 1 ms.
  if (quick && sender.running >= kEnoughToKeepBusy)
    return host.waits_since + kQuick * kSecond / std::max(host.latency, kMillisecond);
  return std::max(host.waits_since + kPatience / host.running, sender.rested_at);
}

}  // namespace webhooks::sender
