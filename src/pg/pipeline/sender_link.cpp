#include "pg/pipeline/sender_link.h"

#include <utility>

namespace webhooks::pg {

namespace {

constexpr std::size_t kKeptBuffer = std::size_t{8} << 20;

Child start_sender() {
  const std::string path = program_path("webhooks_sender");
  const std::array<const char*, 2> argv{path.c_str(), nullptr};
  const std::array<const char*, 1> environment{nullptr};
  return {argv.data(), environment.data(), kSenderSocket};
}

}  // namespace

SenderLink::SenderLink() : child_(start_sender()) { send(Hello{WEBHOOKS_VERSION, ""}); }

void SenderLink::flush() {
  if (outgoing_.empty()) return;
  // If the sender is gone, receive() says so, after whatever it had still sent.
  written_ +=
      child_.write(std::string_view(outgoing_).substr(written_)).value_or(outgoing_.size() - written_);
  if (written_ < outgoing_.size() / 2) return;
  outgoing_.erase(0, std::exchange(written_, 0));
  if (outgoing_.empty() && outgoing_.capacity() > kKeptBuffer) outgoing_.shrink_to_fit();
}

std::optional<FromSender> SenderLink::receive() {
  for (;;) {
    if (auto message = inbox_.next_from_sender()) {
      auto* hello = std::get_if<Hello>(&*message);
      if ((hello != nullptr) == hello_.has_value()) throw ProtocolError("the sender spoke out of turn");
      if (std::holds_alternative<Outdated>(*message)) {
        outdated_ = true;
        continue;
      }
      if (hello == nullptr) return message;
      if (hello->version != WEBHOOKS_VERSION) {
        throw ProtocolError("the sender program is version " + hello->version +
                            " but the loaded library is version " WEBHOOKS_VERSION "; restart the server");
      }
      hello_ = std::move(*hello);
      continue;
    }
    // A short read emptied the socket, so asking again at once would be a wasted system call.
    if (std::exchange(drained_, false)) return std::nullopt;
    const auto space = inbox_.space();
    const auto count = child_.read(space);
    if (!count) throw ProtocolError("the sender process ended");
    inbox_.filled(*count);
    drained_ = *count < space.size();
  }
}

}  // namespace webhooks::pg
