#pragma once

#include <optional>
#include <string>

#include "core/signing/keyring.h"
#include "core/time.h"
#include "pg/support/child.h"

namespace webhooks::pg {

// One reading of the master keys, from the file or the command. It never blocks. Throws Error.
class KeyringReading {
 public:
  KeyringReading();

  // Nothing while the command runs.
  std::optional<Keyring> poll();

 private:
  std::optional<Child> command_;
  Micros deadline_ = kNever;  // on the steady clock
  std::string text_;
};

// The master keys, for a backend. A file is read on each call. A command's keys are kept for a minute or
// until a reload, unless `fresh` is true. Throws Error.
Keyring current_keyring(bool fresh = false);

}  // namespace webhooks::pg
