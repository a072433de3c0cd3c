#pragma once

#include <string>
#include <vector>

#include "core/signing/secret.h"
#include "core/template.h"
#include "core/time.h"

namespace webhooks {

// Everything about a subscription that goes into its requests. If any of it changes while a request is in
// flight, a failure of that request says nothing about the subscription as it is now.
struct Target {
  struct SealedKey {
    std::string id;
    std::string secret;
    Micros expires_at;
    bool operator==(const SealedKey&) const = default;
  };

  std::string url;
  std::string profile;
  std::string allowed_networks;
  std::string header_prefix;
  std::string sealed_headers;
  std::string sealed_oauth;
  std::vector<SealedKey> keys;  // newest first
  Scheme scheme = Scheme::kStandard;
  bool envelope = true;
  Template body_template;
  std::string content_type;
  Micros reset_at = kLongAgo;

  bool operator==(const Target&) const = default;
};

}  // namespace webhooks
