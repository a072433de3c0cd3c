#pragma once

#include <deque>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/messages.h"
#include "sender/loop.h"

namespace webhooks::sender {

// A train is a run of requests that share one of the worker's concurrency slots. Each starts when the one
// before it has succeeded, so the network stays busy while the worker waits for a core or a disk. When one
// fails or is slow, the worker may want to send something else, so those that wait are given back to it.
class Trains {
 public:
  Trains(event_base* loop, std::function<void(const Request&)> start,
         std::function<void(const Result&)> report);

  // True if the request may start now. Otherwise it is kept.
  bool admit(const Request& request);
  void finished(const Result& result);
  // Starts the next request of each train whose last one has finished. finished() cannot do that, because the
  // transport calls it in the middle of its own work.
  void advance();
  // Gives back every request that waits.
  void recall();

 private:
  struct Waiting {
    Request request;  // its views point into `text`
    std::vector<char> text;
  };
  struct Followers {
    std::deque<Waiting> waiting;
    Micros formed_at;
  };

  void give_back(Followers& train);
  void expire();

  std::function<void(const Request&)> start_;
  std::function<void(const Result&)> report_;
  Watcher timer_;
  bool timing_ = false;
  std::unordered_map<std::uint64_t, Followers> trains_;       // those with a request under way
  std::unordered_map<std::uint64_t, std::uint64_t> running_;  // the train of each such request
  std::vector<std::uint64_t> freed_;
};

}  // namespace webhooks::sender
