#include <cstdint>
#include <cstdlib>

#include "core/refusal.h"
#include "core/signing/keyring.h"

// The input serves as a key file, a plaintext and a damaged ciphertext.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using webhooks::Keyring;
  const std::string input(data, data + size);
  webhooks::Keyring::key_id_of(input);
  try {
    const Keyring keyring = Keyring::parse(input + "\n" + std::string(43, 'A'));
    const std::string sealed = keyring.seal(input, "owner");
    if (keyring.open(sealed, "owner") != input || keyring.open(sealed, "other")) std::abort();
    if (Keyring::key_id_of(sealed) != keyring.first_key_id()) std::abort();
    if (keyring.open(input, "owner") || keyring.open(sealed.substr(0, 9) + input, "owner")) std::abort();
  } catch (const webhooks::Refusal& refusal) {
    if (refusal.hint().empty()) std::abort();
  }
  return 0;
}
