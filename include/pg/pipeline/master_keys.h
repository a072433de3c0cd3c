#pragma once

#include "core/oauth/protocol.h"
#include "core/scheduling/subscription.h"
#include "pg/pipeline/keyring_source.h"

namespace webhooks::pg {

// The worker's copy of the master keys. While a command fetches new ones, the old ones go on serving.
class MasterKeys {
 public:
  void read_again() { read_at_ = kLongAgo; }
  // True when the keys have changed.
  bool tend(Micros now);
  [[nodiscard]] Micros next_wakeup() const { return read_at_; }
  [[nodiscard]] const std::string& problem() const { return problem_; }

  // Null if one of its secrets does not open.
  Signer* signer_of(Subscription& subscription, Micros now);
  // Of a subscription that has a signer.
  [[nodiscard]] OAuthClient oauth_client_of(const Subscription& subscription) const;

 private:
  std::optional<Keyring> keyring_;
  std::optional<KeyringReading> reading_;
  Micros read_at_ = kLongAgo;
  Micros finished_at_ = kLongAgo;
  std::string problem_;
};

}  // namespace webhooks::pg
