#pragma once

#include <ares.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/messages.h"
#include "sender/address.h"
#include "sender/loop.h"

namespace webhooks::sender {

struct Resolution {
  std::vector<Address> addresses;  // IPv4 first, sorted, without repeats; may be set beside a failure
  Micros expires = 0;
  Cause cause{};
  const char* reason = "";  // these two are as in a Verdict
  const char* hint = "";
};

// Looks a name up in the hosts file, and then in DNS.
class Resolver {
 public:
  using Done = std::function<void(const Resolution&)>;

  // The servers are address:port, comma-separated; empty means the system's. Once `outdated` says that the
  // system's files have changed, this process cannot know the right addresses, and lookups fail with kUnsent.
  Resolver(event_base* loop, std::string servers, std::function<bool()> outdated);
  ~Resolver();

  // Calls done once, perhaps before returning.
  void resolve(const std::string& host, Done done);

  [[nodiscard]] const std::string& servers() const { return servers_; }
  [[nodiscard]] bool idle() const { return asked_ == 0 && queue_.empty(); }

 private:
  struct Lookup;
  struct Query;
  struct SocketWatchers;

  using Channel = Owned<std::remove_pointer_t<ares_channel>, ares_destroy>;

  Channel open_channel(std::string source);
  std::optional<Resolution> read_hosts_file(const std::string& host);
  void ask_queued();
  void process(int readable, int writable);
  void watch(int fd, bool read, bool write);

  event_base* loop_;
  std::string servers_;
  std::function<bool()> outdated_;
  std::map<int, std::unique_ptr<SocketWatchers>> watches_;
  std::deque<std::shared_ptr<Lookup>> queue_;
  std::size_t asked_ = 0;
  Pacer pacer_;
  Watcher timer_;
  // These come last, because destroying a channel runs callbacks that use the members above.
  Channel hosts_file_;
  Channel dns_;
};

}  // namespace webhooks::sender
