#include "core/oauth/token_cache.h"

#include <algorithm>

namespace webhooks {

Micros TokenCache::opens_at(Micros now) const {
  if (now < expires_at_) return kLongAgo;
  return fetching_ ? kNever : next_fetch_at_;
}

bool TokenCache::begin_fetch(Micros now) {
  if (fetching_ || now < std::min(renew_at_, expires_at_) || now < next_fetch_at_) return false;
  fetching_ = true;
  return true;
}

void TokenCache::end_fetch(Micros now) {
  fetching_ = false;
  next_fetch_at_ = now + gap_;
  gap_ = std::clamp(2 * gap_, kShortestGap, kLongestGap);
}

TokenPtr TokenCache::fetched(std::string token, Micros lifetime, Micros now) {
  end_fetch(now);
  fetched_at_ = now;
  renew_at_ = now + lifetime - std::min(lifetime / 4, 5 * kMinute);
  // A request must still arrive in time, and the receiver's clock may be ahead.
  expires_at_ = now + lifetime - std::min(lifetime / 10, 30 * kSecond);
  token_ = std::make_shared<const std::string>(std::move(token));
  return token_;
}

void TokenCache::fetch_failed(Micros now) {
  gap_ = std::max(gap_, kShortestGap);
  fetched_at_ = kLongAgo;
  end_fetch(now);
}

Micros TokenCache::refused(const TokenPtr& token, bool blames_receiver, Micros now) {
  receiver_is_blamed_ |= blames_receiver;
  if (token != token_) return now;
  // A token that is probably bad is dropped at once, and deliveries wait for the next. If the receiver is to
  // blame, waiting gains nothing, so the token serves until the next may be fetched.
  expires_at_ = std::min(expires_at_, blames_receiver ? next_fetch_at_ : now);
  return std::max(now, expires_at_);
}

void TokenCache::accepted(const TokenPtr& token) {
  // Only a success with the latest token shortens the gap, and only if the last fetch succeeded. Otherwise a
  // token server that is failing would be asked again too soon.
  if (token != token_ || fetched_at_ == kLongAgo) return;
  receiver_is_blamed_ = false;
  gap_ = kShortestGap;
  next_fetch_at_ = std::min(next_fetch_at_, fetched_at_ + gap_);
}

void TokenCache::forget() {
  const bool fetching = fetching_;
  *this = {};
  fetching_ = fetching;
}

}  // namespace webhooks
