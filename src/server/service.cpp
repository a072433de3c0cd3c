#include "server/service.h"

#include <algorithm>

#include "server/log.h"
#include "server/statements.h"

namespace webhooks::server {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kTenantBodySize = 256 << 10;
constexpr std::size_t kTenantRequests = 64;
// The database may keep both the body of a change and its response, so these count towards a tenant's rate.
constexpr std::size_t kBytesPerRequest = 4 << 10;
// A token's larger bodies take turns, which bounds the memory that they hold.
constexpr std::size_t kSmallBody = 16 << 10;
constexpr std::size_t kLargestBatch = 64;
// The database keeps one note a minute. Offering two leaves no minute out.
constexpr auto kNoteInterval = 30s;

Response unauthorized() {
  return error(401, "authentication_failed",
               "The token is missing, wrong, expired or revoked. Send it as Authorization: Bearer whtk_..., "
               "without quotation marks.");
}

Response crowded() {
  return error(503, "too_many_connections", "Too many requests without a known token wait. Try again soon.");
}

// Requests with the same name share a quarter of the pool, so that one tenant's slow queries leave the rest
// to the others. That holds too when an application makes them with its token for all tenants.
std::string turn_of(const Exchange& exchange) {
  const Request& request = exchange.request;
  if (request.token.empty()) return "anonymous";
  if (!exchange.tenant.empty()) return "tenant " + exchange.tenant;
  return "token " + request.token + std::string(request.application());
}

std::string array_of(const std::vector<std::string>& parts) {
  return bytea_array({parts.begin(), parts.end()});
}

}  // namespace

Response too_large(const Exchange& exchange) {
  return error(413, "payload_too_large",
               "The body may have " + std::to_string(exchange.body_limit) + " bytes.");
}

Service::Service(const Options& options, Post post)
    : options_(options),
      turns_(std::max<std::size_t>(options.pool_size / 4, 1)),
      open_requests_(kTenantRequests),
      body_bytes_(options.max_body_size),
      database_(options, std::move(post)) {}

void Service::admit(const ExchangePtr& exchange, const Admitted& done) {
  const Request& request = exchange->request;
  if (request.only_reads() && !request.path.empty() && request.path[0] == "portal")
    return done(options_.portal.answer(request));

  // A request keeps its connection while it waits, so those without a known token may fill only some of them.
  if (request.token.empty()) {
    if (!request.only_reads() || exchange->announced_size != 0) return done(unauthorized());
    return turns_.waiting("anonymous") > options_.max_connections / 4 ? done(crowded()) : done(std::nullopt);
  }
  const auto known = callers_.find(request.token);
  if (known == callers_.end())
    return turns_.waiting("strangers") > options_.max_connections / 2 ? done(crowded())
                                                                      : identify(exchange, done);

  // One request now and then has the token checked again. A revoked one could otherwise hold connections for
  // ever, with bodies that never end and so never reach the database.
  const auto now = Clock::now();
  if (now < known->second.checked_at + std::chrono::seconds(options_.idle_timeout))
    return apply_limits(exchange, known->second, done);
  known->second.checked_at = now;
  identify(exchange, done);
}

void Service::note_queue_age(Clock::time_point now) {
  if (now < next_note_at_) return;
  next_note_at_ = now + kNoteInterval;
  database_.run({sql::kNoteQueueAge, {}}, next_note_at_, [](const Rows&) {});
}

// A stranger gets no body read, and guessed tokens share one turn however many they are.
void Service::identify(const ExchangePtr& exchange, const Admitted& done) {
  const auto identified = [=, this](const Rows& rows) {
    if (!rows) return done(unavailable());
    if (rows->empty()) {
      callers_.erase(exchange->request.token);
      return done(unauthorized());
    }
    const auto now = Clock::now();
    if (now > swept_at_ + 2 * std::chrono::seconds(options_.idle_timeout)) {
      std::erase_if(callers_, [&](const auto& entry) { return entry.second.checked_at < swept_at_; });
      swept_at_ = now;
    }
    const std::string& tenant = rows->at(0).at(0);
    const Caller caller{tenant, RateLimit(tenant.empty() ? options_.rate : options_.tenant_rate, now), now};
    apply_limits(exchange, callers_.try_emplace(exchange->request.token, caller).first->second, done);
  };
  turns_.acquire("strangers", 1, [=, this](const Permit& turn) {
    database_.run({sql::kIdentify, {exchange->request.token}}, exchange->deadline,
                  [turn, identified](const Rows& rows) { identified(rows); });
  });
}

void Service::apply_limits(const ExchangePtr& exchange, Caller& caller, const Admitted& done) {
  exchange->tenant = caller.tenant;
  const bool is_tenant = !caller.tenant.empty();
  exchange->body_limit = std::min(options_.max_body_size, is_tenant ? kTenantBodySize : SIZE_MAX);
  const std::size_t size = exchange->announced_size.value_or(0);
  if (!is_tenant && !exchange->announced_size) exchange->body_room = kSmallBody;
  if (!caller.rate.take(Clock::now()))
    return done(error(429, "rate_limited", "This token has made too many requests. Try again in a second."));
  if (size > exchange->body_limit) return done(too_large(*exchange));

  const auto proceed = [=](Permit permit) {
    exchange->permits.push_back(std::move(permit));
    done(std::nullopt);
  };
  if (!is_tenant)
    return size > kSmallBody ? body_bytes_.acquire(exchange->request.token, size, proceed)
                             : done(std::nullopt);
  if (!open_requests_.is_exhausted(caller.tenant)) return open_requests_.acquire(caller.tenant, 1, proceed);
  done(error(429, "rate_limited",
             "This application has too many requests under way. Wait for their answers."));
}

// A token's chunked bodies have an allowance of their own, so a slow one holds up no other. Once that is used
// up they could all wait for each other, so then each takes a turn for the largest size that it may reach.
bool Service::make_room(Exchange& exchange, std::size_t size) {
  if (size <= exchange.body_room) return true;
  const std::size_t more = size + kSmallBody - exchange.body_room;
  auto permit = body_bytes_.try_acquire("chunks " + exchange.request.token, more);
  if (!permit) return false;
  exchange.permits.push_back(std::move(*permit));
  exchange.body_room += more;
  return true;
}

void Service::await_room(const ExchangePtr& exchange, const std::function<void()>& done) {
  body_bytes_.acquire(exchange->request.token, exchange->body_limit, [=](Permit permit) {
    exchange->permits.push_back(std::move(permit));
    exchange->body_room = SIZE_MAX;
    done();
  });
}

void Service::answer(const ExchangePtr& exchange, const Answered& done) {
  const Request& request = exchange->request;
  if (!exchange->tenant.empty() || request.body.size() + request.payload.size() > kSmallBody)
    return serve(exchange, done);
  if (!request.creates_message()) return serve(exchange, done);

  // Messages that arrive while others are being committed share the next transaction.
  const auto [entry, is_first] = unpublished_.try_emplace(request.token);
  entry->second.push_back({exchange, done});
  if (!is_first) return;
  turns_.acquire("messages " + request.token, 1,
                 [this, token = request.token](const Permit& turn) { publish(token, turn); });
}

void Service::serve(const ExchangePtr& exchange, const Answered& done) {
  turns_.acquire(turn_of(*exchange), 1, [=, this](const Permit& turn) {
    Request& request = exchange->request;
    Statement statement{sql::kServe,
                        {request.token, request.method, array_of(request.path), array_of(request.query),
                         request.idempotency_key, options_.public_url}};
    const std::size_t sent = request.body.size() + request.payload.size();
    statement.parameters.push_back(std::move(request.body));
    statement.parameters.push_back(std::move(request.payload));
    database_.run(std::move(statement), exchange->deadline, [this, exchange, done, turn, sent](Rows rows) {
      if (!rows) return done(unavailable());
      Row& row = rows->at(0);
      const int status = std::stoi(row.at(0));
      if (status == 401) callers_.erase(exchange->request.token);
      if (!row.at(3).empty()) log(row[3]);
      const auto caller = callers_.find(exchange->request.token);
      if (caller != callers_.end() && !exchange->tenant.empty() && !exchange->request.only_reads())
        caller->second.rate.charge((sent + row[2].size()) / kBytesPerRequest);
      // The turn lasts until a large response is written, so a client that does not read holds few of them.
      // Anonymous clients share their turn with health probes, which they must not hold up.
      if (row[2].size() > kSmallBody && !exchange->request.token.empty()) exchange->permits.push_back(turn);
      done({status, std::move(row[1]), std::move(row[2]), {}});
    });
  });
}

void Service::publish(const std::string& token, const Permit& turn) {
  std::deque<Pending>& waiting = unpublished_.at(token);
  std::vector<Pending> batch;
  for (const auto now = Clock::now(); !waiting.empty() && batch.size() < kLargestBatch; waiting.pop_front()) {
    // One that has had its 503 is not sent late.
    if (waiting.front().exchange->deadline > now) batch.push_back(std::move(waiting.front()));
  }
  if (waiting.empty()) {
    unpublished_.erase(token);
  } else {
    turns_.acquire("messages " + token, 1, [=, this](const Permit& next) { publish(token, next); });
  }
  if (batch.empty()) return;

  const auto column = [&](auto part) {
    std::vector<std::string_view> values;
    for (const Pending& each : batch) values.push_back(std::invoke(part, each.exchange->request));
    return bytea_array(values);
  };
  Statement statement{sql::kServeMessages,
                      {token, column(&Request::application), column(&Request::raw_query),
                       column(&Request::idempotency_key), column(&Request::body), column(&Request::payload)}};
  const Clock::time_point deadline = batch.back().exchange->deadline;
  database_.run(std::move(statement), deadline, [this, turn, batch = std::move(batch)](Rows rows) {
    for (std::size_t i = 0; i < batch.size(); ++i) {
      if (!rows) {
        batch[i].done(unavailable());
      } else if (rows->empty()) {
        // One of them is out of the ordinary, and nothing was stored. Alone, each gets the answer that is its
        // due.
        serve(batch[i].exchange, batch[i].done);
      } else {
        batch[i].done({202, "application/json", std::move(rows->at(i).at(0)), {}});
      }
    }
  });
}

}  // namespace webhooks::server
