#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "core/refusal.h"
#include "core/signing/signer.h"

namespace webhooks {
namespace {

// What was accepted must sign, and must add one header line and no more.
void sign_with(Scheme scheme, const std::string& secret, const std::string& custom_header) {
  const auto count_lines = [&](const std::string& custom) {
    std::string headers;
    Signer(scheme, "", {{"key_1", secret}}, custom).sign(headers, {"dlv_1", "att_1", "type", "1", "{}"}, 0);
    if (headers.find_first_of("\r\n") != std::string::npos) std::abort();
    return std::count(headers.begin(), headers.end(), '\0');
  };
  if (count_lines(custom_header) != count_lines("") + 1) std::abort();
}

void try_secret(Scheme scheme, const std::string& input) {
  std::string secret;
  try {
    secret = clean_secret(scheme, input);
  } catch (const Refusal&) {
    return;
  }
  const std::string key = key_material(scheme, secret);
  if (key.empty() || key.size() > 256 || clean_secret(scheme, secret) != secret) std::abort();
  sign_with(scheme, secret, "A: b\n");
}

void try_header(const std::string& name, const std::string& value) {
  try {
    check_custom_header(name, value);
  } catch (const Refusal&) {
    return;
  }
  sign_with(Scheme::kGithub, std::string(16, 'k'), name + ": " + value + "\n");
}

}  // namespace
}  // namespace webhooks

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using enum webhooks::Scheme;
  const std::string input(data, data + size);
  for (const auto scheme : {kStandard, kEd25519, kKeyed, kStripe, kGithub})
    webhooks::try_secret(scheme, input);
  webhooks::try_secret(kEd25519, "whsk_" + input);
  webhooks::try_header(input.substr(0, size / 2), input.substr(size / 2));
  return 0;
}
