#pragma once

#include <array>
#include <deque>
#include <memory>
#include <set>

#include "sender/patience.h"
#include "sender/pin.h"

namespace webhooks::sender {

// The pins whose requests wait for a connection, in the order in which they get one. A pin that needs one for
// an event that has only just been published goes first, so that a backlog for a thousand new hosts does not
// delay it. Then come the other pins that need one, and last those that would like one more.
class ConnectionQueue {
 public:
  // Does nothing if the pin is queued already, or has no waiting request.
  void add(const std::shared_ptr<Pin>& pin);
  // Looks at a pin again that was refused a connection, since its state has changed.
  void review(const std::shared_ptr<Pin>& pin);
  // Takes out the next pin that may connect now, if there is one.
  std::shared_ptr<Pin> take(const SenderLoad& sender, Micros now);
  // When take() may next return a pin.
  [[nodiscard]] Micros due_at() const;

 private:
  using Line = std::deque<std::shared_ptr<Pin>>;

  void line_up(std::shared_ptr<Pin> pin);
  Line* next_line(Micros now);

  std::array<Line, 3> lines_;
  std::set<std::pair<Micros, std::shared_ptr<Pin>>> put_off_;  // those that line up again at a later time
};

}  // namespace webhooks::sender
