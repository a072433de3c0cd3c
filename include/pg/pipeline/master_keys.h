#pragma once

#include "core/oauth/protocol.h"
#include "core/scheduling/subscription.h"
#include "pg/pipeline/keyring_reading.h"

namespace webhooks::pg {

// A background worker's copy of the master keys. While a command fetches new ones, the old ones go on
// serving.
class MasterKeys {
 public:
  void read_again() { read_at_ = kLongAgo; }
  // Starts or continues a reading, if one is due. Returns true when the keys have changed.
  bool tend(Micros now);
  [[nodiscard]] Micros next_wakeup() const { return read_at_; }
  [[nodiscard]] const std::string& problem() const { return problem_; }

  [[nodiscard]] bool is_reading() const { return reading_.has_value(); }

  // Nothing if no key opens it. The keys are then read again.
  std::optional<std::string> open(std::string_view sealed, std::string_view context, Micros now);
  // Null if one of the subscription's secrets cannot be decrypted with these keys.
  Signer* signer_of(Subscription& subscription, Micros now);
  // Call this only after signer_of() has succeeded, which shows that the credentials can be decrypted.
  [[nodiscard]] OAuthClient oauth_client_of(const Subscription& subscription) const;

 private:
  std::optional<Keyring> keyring_;
  std::optional<KeyringReading> reading_;
  Micros read_at_ = kLongAgo;
  Micros finished_at_ = kLongAgo;
  std::string problem_;
};

}  // namespace webhooks::pg
