#pragma once

#include "core/time.h"
#include "pg/pipeline/sender_link.h"
#include "pg/support/guard.h"

namespace webhooks::pg {

// The worker's one way to sleep: on its latch and its senders' sockets.
class Waiter {
 public:
  void wait(const std::vector<const SenderLink*>& links, Micros timeout);

 private:
  struct Watched {
    pid_t pid;
    bool writing;
    bool operator==(const Watched&) const = default;
  };

  WaitEventSet* set_ = nullptr;
  std::vector<Watched> watched_;
};

}  // namespace webhooks::pg
