#pragma once

#include <optional>
#include <string>

#include "core/messages.h"
#include "pg/support/child.h"

namespace webhooks::pg {

// One sender process. No call blocks; each throws ProtocolError once the sender is gone or talks nonsense.
class SenderLink {
 public:
  SenderLink();

  // Queues the message until flush().
  template <class Message>
  void send(const Message& message) {
    encode(outgoing_, message);
  }
  void flush();
  [[nodiscard]] bool writing() const { return !outgoing_.empty(); }

  // The next Verdict or Result, if one has arrived.
  std::optional<FromSender> receive();

  // The sender's greeting, once it has come with the right version.
  [[nodiscard]] const std::optional<Hello>& hello() const { return hello_; }
  // Whether it has asked to be replaced.
  [[nodiscard]] bool outdated() const { return outdated_; }
  [[nodiscard]] const Child& child() const { return child_; }

 private:
  Child child_;
  Inbox inbox_;
  std::string outgoing_;
  std::size_t written_ = 0;
  bool drained_ = false;
  bool outdated_ = false;
  std::optional<Hello> hello_;
};

}  // namespace webhooks::pg
