#include "pg/pipeline/keyring_reading.h"

#include <unistd.h>

#include "core/refusal.h"
#include "pg/support/clock.h"
#include "pg/support/files.h"
#include "pg/support/guard.h"
#include "pg/support/settings.h"
#include "pg/support/sleep.h"

namespace webhooks::pg {

namespace {

constexpr Micros kCommandDeadline = 10 * kSecond;
constexpr Micros kCacheLifetime = kMinute;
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
    const std::string reaper = program_path("webhooks_reaper");
    const std::array<const char*, 5> argv{reaper.c_str(), "/bin/sh", "-c", settings.keyring_command, nullptr};
    command_.emplace(argv.data(), environ, STDOUT_FILENO, Child::Ending::kByItself);
    deadline_ = steady_clock() + kCommandDeadline;
  } else {
    throw Error(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "no master key is configured",
                "Write the output of \"openssl rand -base64 32\" to a file that only the server's user can "
                "read, set webhooks.keyring_file to it, and reload.");
  }
}

std::optional<Keyring> KeyringReading::poll() {
  if (command_) {
    std::array<char, 4096> buffer{};
    while (const auto count = command_->read(buffer)) {
      if (*count == 0 && steady_clock() > deadline_) throw command_error("timed out");
      if (*count == 0) return std::nullopt;
      text_.append(buffer.data(), *count);
      if (text_.size() > kMaxOutput + 1) throw command_error("printed more than 64 kB");
    }
    // The reaper ends the output with one byte, the command's exit code.
    if (text_.empty()) throw command_error("could not be run by webhooks_reaper");
    const int exit_code = static_cast<unsigned char>(text_.back());
    if (exit_code != 0) throw command_error("failed with exit code " + std::to_string(exit_code));
    text_.pop_back();
  }
  try {
    return Keyring::parse(text_);
  } catch (const Refusal& refusal) {
    const std::string setting = command_ ? "webhooks.keyring_command" : "webhooks.keyring_file";
    throw Error(ERRCODE_CONFIG_FILE_ERROR, setting + ": " + refusal.what(), refusal.hint());
  }
}

Keyring current_keyring(bool fresh) {
  static auto* const cached = new Keyring;
  static Micros expires_at = kLongAgo;
  static TimestampTz cached_for_reload = 0;
  const Micros now = steady_clock();
  if (!fresh && settings.keyring_command[0] != '\0' && now < expires_at &&
      cached_for_reload == PgReloadTime) {
    return *cached;
  }
  for (KeyringReading reading;; nap(2 * kMillisecond)) {
    if (auto keyring = reading.poll()) {
      expires_at = now + kCacheLifetime;
      cached_for_reload = PgReloadTime;
      return *cached = *keyring;
    }
  }
}

}  // namespace webhooks::pg
