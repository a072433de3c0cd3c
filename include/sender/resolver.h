#pragma once

#include <ares.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/messages.h"
#include "sender/address.h"
#include "sender/loop.h"

namespace webhooks::sender {

struct Answer {
  std::vector<Address> addresses;  // IPv4 first, sorted, without repeats; may be set beside a failure
  Micros expires = 0;
  Failure failure = Failure::kNone;
  const char* reason = "";
};

class Resolver {
 public:
  using Done = std::function<void(const Answer&)>;

  // The servers are address:port, comma-separated; empty means the system's.
  Resolver(event_base* loop, std::string servers);
  ~Resolver();

  // Calls done once, perhaps before returning.
  void resolve(const std::string& host, Done done);

  [[nodiscard]] const std::string& servers() const { return servers_; }
  [[nodiscard]] bool idle() const { return asked_ == 0 && queue_.empty(); }

 private:
  struct Lookup;
  struct Watch;

  bool open_channel();
  void ask_queued();
  void process(int readable, int writable);
  void watch(int fd, bool read, bool write);

  event_base* loop_;
  std::string servers_;
  ares_channel channel_ = nullptr;
  std::map<int, std::unique_ptr<Watch>> watches_;
  std::deque<std::unique_ptr<Lookup>> queue_;
  std::size_t asked_ = 0;
  bool asking_ = false;
  Pacer pacer_;
  Event timer_;
};

}  // namespace webhooks::sender
