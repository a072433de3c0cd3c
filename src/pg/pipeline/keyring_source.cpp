#include "pg/pipeline/keyring_source.h"

#include <unistd.h>

#include "core/refusal.h"
#include "pg/support/files.h"
#include "pg/support/guard.h"
#include "pg/support/settings.h"
#include "pg/support/sleep.h"

namespace webhooks::pg {

namespace {

constexpr Micros kCommandDeadline = 10 * kSecond;
constexpr std::size_t kMaxOutput = std::size_t{64} << 10;

Error command_error(const std::string& cause) {
  return {
      ERRCODE_EXTERNAL_ROUTINE_EXCEPTION, "webhooks.keyring_command " + cause,
      "Run it as the server's user: within 10 seconds it must print one base64 key a line and exit with 0."};
}

}  // namespace

KeyringReading::KeyringReading() {
  const bool file = settings.keyring_file[0] != '\0';
  const bool command = settings.keyring_command[0] != '\0';
  if (file && command) {
    throw Error(ERRCODE_CONFIG_FILE_ERROR, "both webhooks.keyring_file and webhooks.keyring_command are set",
                "Keep one of them, and reload.");
  }
  if (file) {
    text_ = read_file("webhooks.keyring_file", settings.keyring_file, FileKind::kSecret);
  } else if (command) {
    const std::array<const char*, 4> argv{"/bin/sh", "-c", settings.keyring_command, nullptr};
    command_.emplace(argv.data(), environ, STDOUT_FILENO);
    deadline_ = GetCurrentTimestamp() + kCommandDeadline;
  } else {
    throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "no master key is configured",
                "Write the output of \"openssl rand -base64 32\" to a file that only the server's user can "
                "read, set webhooks.keyring_file to it, and reload.");
  }
}

std::optional<Keyring> KeyringReading::poll() {
  if (command_) {
    const auto exit_code = command_->exit_code();  // first, so that all of its output is there to read
    std::array<char, 4096> buffer{};
    while (const std::size_t count = command_->read(buffer).value_or(0)) {
      text_.append(buffer.data(), count);
      if (text_.size() > kMaxOutput) throw command_error("printed more than 64 kB");
    }
    if (!exit_code && GetCurrentTimestamp() > deadline_) throw command_error("timed out");
    if (!exit_code) return std::nullopt;
    if (*exit_code != 0) throw command_error("failed with exit code " + std::to_string(*exit_code));
  }
  try {
    return Keyring::parse(text_);
  } catch (const Refusal& refusal) {
    const std::string source = command_ ? "webhooks.keyring_command" : "webhooks.keyring_file";
    throw Error(ERRCODE_CONFIG_FILE_ERROR, source + ": " + refusal.what(), refusal.hint());
  }
}

Keyring current_keyring(bool fresh) {
  static auto* const cached = new Keyring;
  static Micros read_at = kLongAgo;
  const Micros now = GetCurrentTimestamp();
  if (!fresh && settings.keyring_command[0] != '\0' && read_at > std::max(PgReloadTime, now - kMinute)) {
    return *cached;
  }
  for (KeyringReading reading;; nap(2 * kMillisecond)) {
    if (auto keyring = reading.poll()) {
      read_at = now;
      return *cached = *keyring;
    }
  }
}

}  // namespace webhooks::pg
