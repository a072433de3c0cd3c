#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/signing/secret.h"
#include "core/time.h"

namespace webhooks {

struct SigningKey {
  std::string id;
  std::string secret;
  Micros expires_at = kNever;
};

struct Signable {
  std::string_view delivery_id;
  std::string_view attempt_id;
  std::string_view event_type;
  std::string_view event_version;
  std::string_view body;
};

// Writes the headers of one subscription's requests.
class Signer {
 public:
  // `keys` come newest first, and the newest never expires. `custom_headers` are "Name: value" lines,
  // each ended by a line feed.
  Signer(Scheme scheme, std::string_view header_prefix, const std::vector<SigningKey>& keys,
         std::string_view custom_headers, std::string_view content_type = "application/json");
  ~Signer();

  // Appends every header, in the form of Request::headers. Returns the ids of the keys that signed,
  // comma-separated.
  std::string sign(std::string& headers, const Signable& message, Micros now);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Throws Refusal for a header that is malformed, hop-by-hop, or ours under any prefix.
void check_custom_header(std::string_view name, std::string_view value);

}  // namespace webhooks
