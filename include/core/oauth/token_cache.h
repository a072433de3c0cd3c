#pragma once

#include <memory>
#include <string>

#include "core/time.h"

namespace webhooks {

using TokenPtr = std::shared_ptr<const std::string>;

// One subscription's access token, and the rules for when to ask for the next. It has no clock and does no
// I/O. There is one token request at a time, and a gap after each. The gap doubles until a token turns out to
// work, so neither a failing token server nor a receiver that refuses every token causes a storm.
class TokenCache {
 public:
  static constexpr Micros kShortestGap = kSecond / 2;
  static constexpr Micros kLongestGap = 30 * kSecond;

  // Null when there is none that may be used.
  [[nodiscard]] TokenPtr token(Micros now) const { return now < expires_at_ ? token_ : nullptr; }
  // Before this, a delivery could neither use a token nor fetch one.
  [[nodiscard]] Micros opens_at(Micros now) const;

  // True if a token is wanted and may be asked for. The caller then makes one of the next three calls.
  bool begin_fetch(Micros now);
  TokenPtr fetched(std::string token, Micros lifetime, Micros now);
  void fetch_failed(Micros now);
  void cancel_fetch() { fetching_ = false; }

  // A request with this token got a 401. Returns the time from which a newer token is used instead.
  // `blames_receiver`: a new token has already failed to help.
  Micros refused(const TokenPtr& token, bool blames_receiver, Micros now);
  // A request with this token ended in any other way.
  void accepted(const TokenPtr& token);
  // Whether the receiver has refused even a new token, and accepted none since.
  [[nodiscard]] bool receiver_is_blamed() const { return receiver_is_blamed_; }

  // For when the subscription has changed. A fetch under way must still be ended.
  void forget();

 private:
  void end_fetch(Micros now);

  TokenPtr token_;
  Micros renew_at_ = kLongAgo;
  Micros expires_at_ = kLongAgo;
  Micros fetched_at_ = kLongAgo;
  Micros next_fetch_at_ = kLongAgo;
  Micros gap_ = 0;  // the first token may be replaced at once
  bool fetching_ = false;
  bool receiver_is_blamed_ = false;
};

}  // namespace webhooks
