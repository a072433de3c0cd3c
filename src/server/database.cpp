#include "server/database.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <stdexcept>
#include <utility>

#include "server/log.h"
#include "server/statements.h"

namespace webhooks::server {
namespace {

using namespace std::chrono_literals;
using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

// While the database is down, requests fail at once for this long after each try to connect.
constexpr auto kReconnectPause = 100ms;
// libpq never shrinks its buffers, so a connection that has carried more than this is replaced.
constexpr std::size_t kLargestKept = 1 << 20;

void append_int32(std::string& out, std::size_t value) {
  for (int shift = 24; shift >= 0; shift -= 8) out += static_cast<char>(value >> shift);
}

// A server that has ended the session sent an error and then closed the socket, which takes two reads to see.
bool is_open(PGconn* connection) {
  PQconsumeInput(connection);
  return PQconsumeInput(connection) == 1;
}

bool send(PGconn* connection, const char* text, const std::vector<std::string>& parameters = {}) {
  std::vector<const char*> values;
  std::vector<int> sizes;
  for (const std::string& parameter : parameters) {
    values.push_back(parameter.data());
    sizes.push_back(static_cast<int>(parameter.size()));
  }
  const std::vector<int> binary(parameters.size(), 1);
  return PQsendQueryParams(connection, text, static_cast<int>(values.size()), nullptr, values.data(),
                           sizes.data(), binary.data(), 1) == 1;
}

std::vector<Row> copy_rows(const PGresult* result) {
  std::vector<Row> rows(PQntuples(result));
  for (int row = 0; row < PQntuples(result); ++row) {
    for (int column = 0; column < PQnfields(result); ++column)
      rows[row].emplace_back(PQgetvalue(result, row, column), PQgetlength(result, row, column));
  }
  return rows;
}

std::size_t size_of(const Row& row) {
  std::size_t size = 0;
  for (const std::string& value : row) size += value.size();
  return size;
}

// Only the primary message, since an error's detail and context may quote a request.
std::string describe(const PGresult* result) {
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  if (state == nullptr) return "the connection was lost";
  std::string text = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  const std::string_view code = state;
  if (code == "42501") text += " (grant webhooks_api to the server's login)";
  if (code == "3F000" || code == "42883")
    text += " (create or update the extension webhooks in this database)";
  return text;
}

}  // namespace

std::string bytea_array(const std::vector<std::string_view>& elements) {
  constexpr std::size_t kByteaOid = 17;
  std::string out;
  // One dimension, no nulls, the element type, the length and the lower bound.
  for (const std::size_t word : std::array<std::size_t, 5>{1, 0, kByteaOid, elements.size(), 1})
    append_int32(out, word);
  for (const std::string_view element : elements) {
    append_int32(out, element.size());
    out += element;
  }
  return out;
}

Database::Database(const Options& options, Post post)
    : conninfo_(options.database),
      timeout_(std::to_string(options.query_timeout) + "s"),
      post_(std::move(post)) {
  // libpq's own message would quote the string, which may hold a password.
  if (conninfo_.find('=') != std::string::npos || conninfo_.find("://") != std::string::npos) {
    PQconninfoOption* parsed = PQconninfoParse(conninfo_.c_str(), nullptr);
    if (parsed == nullptr) throw std::invalid_argument("--database is neither a connection string nor a URI");
    PQconninfoFree(parsed);
  }
  for (std::size_t i = 0; i < options.pool_size; ++i) threads_.emplace_back([this] { work(); });
}

Database::~Database() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  has_work_.notify_all();
}

void Database::run(Statement statement, Clock::time_point deadline, std::function<void(Rows)> done) {
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back({std::move(statement), deadline, std::move(done)});
  }
  has_work_.notify_one();
}

void Database::work() {
  for (std::unique_lock lock(mutex_);;) {
    has_work_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (stopping_) return;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    // The connection that was used last has the warmest caches, and a quiet server opens few.
    Connection connection(nullptr, PQfinish);
    if (!idle_.empty()) {
      connection = std::move(idle_.back());
      idle_.pop_back();
    }
    const bool may_connect = Clock::now() >= connect_after_;
    lock.unlock();

    if (connection && !is_open(connection.get())) connection.reset();
    if (!connection && may_connect) connection = connect();
    Rows rows = connection && Clock::now() < job.deadline ? execute(connection, job.statement) : std::nullopt;
    job.statement = {};

    lock.lock();
    if (connection) idle_.push_back(std::move(connection));
    // `done` holds what only the HTTP thread may destroy, so no copy of it stays here.
    post_([done = std::exchange(job.done, nullptr), rows = std::move(rows)]() mutable {
      done(std::move(rows));
    });
  }
}

Database::Connection Database::connect() {
  // The connection string overrides what comes before it. The short TCP timeouts notice a failover in which
  // the old primary falls silent.
  const std::array<std::pair<const char*, const char*>, 8> settings{
      {{"fallback_application_name", "webhooks_server"},
       {"connect_timeout", "5"},
       {"keepalives_idle", "5"},
       {"keepalives_interval", "2"},
       {"tcp_user_timeout", "10000"},
       {"target_session_attrs", "read-write"},
       {"dbname", conninfo_.c_str()},
       {"client_encoding", "UTF8"}}};
  std::array<const char*, settings.size() + 1> names{};
  std::array<const char*, settings.size() + 1> values{};
  for (std::size_t i = 0; i < settings.size(); ++i) std::tie(names[i], values[i]) = settings[i];

  Connection connection(PQconnectdbParams(names.data(), values.data(), 1), PQfinish);
  if (PQstatus(connection.get()) == CONNECTION_OK && PQenterPipelineMode(connection.get()) == 1) {
    // Notices name subscriptions and are meant for someone at a prompt.
    PQsetNoticeProcessor(
        connection.get(), [](void*, const char*) {}, nullptr);
    return connection;
  }
  report(PQerrorMessage(connection.get()));
  const std::lock_guard lock(mutex_);
  connect_after_ = Clock::now() + kReconnectPause;
  return {nullptr, PQfinish};
}

// The whole transaction is one round trip, and leaves nothing in the session, so any pooler can carry it.
Rows Database::execute(Connection& connection, const Statement& statement) {
  PGconn* const link = connection.get();
  std::vector<Row> rows;
  std::string trouble;
  if (!send(link, sql::kBegin) || !send(link, sql::kSetUp, {timeout_}) ||
      !send(link, statement.text, statement.parameters) || !send(link, sql::kCommit) ||
      PQpipelineSync(link) != 1) {
    trouble = describe(nullptr);
  }
  for (bool synced = false; !synced && trouble.empty();) {
    const Result result(PQgetResult(link), PQclear);
    // A null ends each statement's results.
    if (!result && PQstatus(link) == CONNECTION_OK) continue;
    const ExecStatusType status = PQresultStatus(result.get());
    if (status == PGRES_TUPLES_OK) rows = copy_rows(result.get());
    if (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE) trouble = describe(result.get());
    synced = status == PGRES_PIPELINE_SYNC;
  }
  report(trouble);

  // The SQL answers a request's own errors as rows. Any other error may mean that this is no longer the
  // primary.
  if (!trouble.empty()) {
    connection.reset();
    return std::nullopt;
  }
  if (size_of(statement.parameters) > kLargestKept || (!rows.empty() && size_of(rows[0]) > kLargestKept))
    connection.reset();
  return rows;
}

// Logs changes only, so that an outage writes a few lines and not one for each request.
void Database::report(const std::string& trouble) {
  const std::lock_guard lock(mutex_);
  if (trouble == trouble_) return;
  trouble_ = trouble;
  log(trouble.empty() ? "the database answers again" : "database: " + trouble);
}

}  // namespace webhooks::server
