#include "pg/pipeline/master_keys.h"

#include "core/refusal.h"
#include "pg/support/guard.h"
#include "pg/support/settings.h"

namespace webhooks::pg {

namespace {

// A command is retried less often than a file, since each run may be a paid call to a key service.
Micros retry_gap() { return settings.keyring_command[0] != '\0' ? 10 * kSecond : kSecond; }

}  // namespace

bool MasterKeys::tend(Micros now) {
  if (read_at_ > now) return false;
  std::optional<Keyring> keyring;
  try {
    if (!reading_ || read_at_ == kLongAgo) reading_.emplace();
    keyring = reading_->poll();
    read_at_ = keyring ? kNever : now + 5 * kMillisecond;
    if (!keyring) return false;
    problem_.clear();
  } catch (const std::runtime_error& error) {
    if (std::exchange(problem_, error.what()) != problem_) report(LOG, "webhooks: " + problem_);
    read_at_ = now + retry_gap();
    // If the command fails, the old keys stay, so that an outage of the key service does not stop delivery.
    // If the file is gone, somebody meant to withdraw the keys, so they are dropped.
    if (settings.keyring_command[0] != '\0') keyring = keyring_;
  }
  reading_.reset();
  finished_at_ = now;
  return std::exchange(keyring_, keyring) != keyring;
}

std::optional<std::string> MasterKeys::open(std::string_view sealed, std::string_view context, Micros now) {
  auto plain = keyring_ ? keyring_->open(sealed, context) : std::nullopt;
  // A backend may have sealed it under a key that was added without a reload.
  if (!plain && !reading_) read_at_ = std::min(read_at_, std::max(now, finished_at_ + retry_gap()));
  return plain;
}

Signer* MasterKeys::signer_of(Subscription& subscription, Micros now) {
  // Keys expire by the worker's clock, so that a step back of the wall clock neither lengthens an overlap nor
  // revives an expired key.
  if (std::erase_if(subscription.target.keys, [&](const auto& key) { return key.expires_at <= now; }) > 0)
    subscription.signer.reset();
  if (subscription.signer) return subscription.signer.get();
  const Target& target = subscription.target;
  bool opened = !target.keys.empty();
  const auto open = [&](const std::string& sealed, const std::string& context) {
    const auto plain = this->open(sealed, context, now);
    opened &= plain.has_value();
    return plain.value_or("");
  };
  std::vector<SigningKey> keys;
  for (const auto& key : target.keys) {
    keys.push_back({key.id, open(key.secret, secret_context(subscription.id, key.id)), key.expires_at});
  }
  std::string headers =
      target.sealed_headers.empty() ? "" : open(target.sealed_headers, headers_context(subscription.id));
  if (!target.sealed_oauth.empty()) {
    open(target.sealed_oauth, oauth_context(subscription.id));
    headers = without_authorization(headers);
  }
  if (opened) {
    subscription.signer =
        std::make_unique<Signer>(target.scheme, target.header_prefix, keys, headers, target.content_type);
  }
  return subscription.signer.get();
}

OAuthClient MasterKeys::oauth_client_of(const Subscription& subscription) const {
  const auto plain = keyring_
                         ? keyring_->open(subscription.target.sealed_oauth, oauth_context(subscription.id))
                         : std::nullopt;
  return OAuthClient::unpack(plain.value_or(""));
}

}  // namespace webhooks::pg
