#pragma once

#include <deque>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/messages.h"
#include "sender/loop.h"

namespace webhooks::sender {

// The requests of a train share one of the worker's slots and go one after the other, so that the network
// keeps moving while the worker waits for a core or a disk. Those that have not left are given back as soon
// as one fails or is slow: the worker may then want something else.
class Trains {
 public:
  Trains(event_base* loop, std::function<void(const Request&)> start,
         std::function<void(const Result&)> report);

  // True if the request may start now. Otherwise it is kept.
  bool admit(const Request& request);
  void finished(const Result& result);
  // Starts the followers of what has finished. Apart from finished(), which runs inside the transport.
  void advance();
  void recall();

 private:
  struct Waiting {
    Request request;  // its views point into `text`
    std::vector<char> text;
  };
  struct Train {
    std::deque<Waiting> waiting;
    Micros formed_at;
  };

  void give_back(Train& train);
  void expire();

  std::function<void(const Request&)> start_;
  std::function<void(const Result&)> report_;
  Event timer_;
  bool timing_ = false;
  std::unordered_map<std::uint64_t, Train> trains_;           // those with a request under way
  std::unordered_map<std::uint64_t, std::uint64_t> running_;  // the train of each such request
  std::vector<std::uint64_t> freed_;
};

}  // namespace webhooks::sender
