#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/database.h"
#include "server/limits.h"
#include "server/options.h"
#include "server/request.h"
#include "server/response.h"

namespace webhooks::server {

// A request, and the shares of the server that it holds until its response has been written.
struct Exchange {
  Request request;
  std::optional<std::size_t> announced_size;  // of the body; unknown if it is chunked
  Clock::time_point deadline;                 // after which nobody waits for the present step
  std::string tenant;                         // the token's; empty for all tenants
  std::size_t body_limit = 0;
  std::size_t body_room = SIZE_MAX;  // how much of the body its permits cover
  std::vector<Permit> permits;
};
using ExchangePtr = std::shared_ptr<Exchange>;

Response too_large(const Exchange& exchange);

// Decides when each request reaches the database. Whether it is allowed is decided there, every time.
class Service {
 public:
  using Admitted = std::function<void(std::optional<Response>)>;
  using Answered = std::function<void(Response)>;

  Service(const Options& options, Post post);

  // The step before the body is read. It gives a response if the body is not wanted.
  void admit(const ExchangePtr& exchange, const Admitted& done);
  // A chunked body is counted as it arrives. This is false if it must await_room() before more is read.
  bool make_room(Exchange& exchange, std::size_t size);
  void await_room(const ExchangePtr& exchange, const std::function<void()>& done);
  void answer(const ExchangePtr& exchange, const Answered& done);
  // Has the database record the queue's age for the console's chart, if that is due.
  void note_queue_age(Clock::time_point now);

 private:
  // A token that the database has accepted, remembered for its limits alone.
  struct Caller {
    std::string tenant;
    RateLimit rate;
    Clock::time_point checked_at;
  };
  struct Pending {
    ExchangePtr exchange;
    Answered done;
  };

  void identify(const ExchangePtr& exchange, const Admitted& done);
  void apply_limits(const ExchangePtr& exchange, Caller& caller, const Admitted& done);
  void serve(const ExchangePtr& exchange, const Answered& done);
  void publish(const std::string& token, const Permit& turn);

  const Options& options_;
  Semaphores turns_;          // at the database
  Semaphores open_requests_;  // of each tenant
  Semaphores body_bytes_;
  std::map<std::string, Caller> callers_;
  Clock::time_point swept_at_;
  Clock::time_point next_note_at_;
  std::map<std::string, std::deque<Pending>> unpublished_;  // messages, by token
  Database database_;
};

}  // namespace webhooks::server
