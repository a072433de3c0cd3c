#pragma once

#include <curl/curl.h>

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "core/messages.h"
#include "sender/connection_queue.h"
#include "sender/loop.h"
#include "sender/sockets.h"
#include "sender/transfer.h"

namespace webhooks::sender {

// Runs transfers. One that can reuse a connection starts at once. A handshake costs as much as many requests,
// so only a few run at a time.
class Transport {
 public:
  Transport(event_base* loop, std::function<void(const Result&)> report);
  ~Transport();

  void configure(const Configure& settings);

  // Every accepted request is reported once: after send() or fail(), or when its time is up.
  Transfer& accept(const Request& request, std::unique_ptr<char[]> large_buffer);
  void send(Transfer& transfer, const std::shared_ptr<Pin>& pin);
  void fail(Transfer& transfer, Cause cause);

  // Call once per pass of the loop.
  void start_handshake();

  // Lets go of what has not been used for a while.
  void tidy();

  [[nodiscard]] bool idle() const { return spare_.size() == transfers_.size(); }

 private:
  // libcurl's work per request grows with the hosts in a multi handle, so they are spread over many.
  static constexpr std::size_t kShards = 64;
  struct Shard;

  Shard& shard_of(const Pin& pin);
  void run(Transfer& transfer, bool paced);
  void drive(std::size_t index, int fd, int events);
  void finish(Transfer& transfer, CURLcode code);
  void release(Transfer& transfer, const Result& result);

  event_base* loop_;
  std::function<void(const Result&)> report_;
  Sockets sockets_;
  Pacer handshakes_;
  Watcher next_handshake_;
  std::size_t max_connections_ = 0;
  std::size_t excerpt_size_ = 0;
  std::vector<std::unique_ptr<Transfer>> transfers_;
  std::vector<Transfer*> spare_;
  SenderLoad load_;
  ConnectionQueue queue_;
  std::array<std::unique_ptr<Shard>, kShards> shards_;
};

}  // namespace webhooks::sender
