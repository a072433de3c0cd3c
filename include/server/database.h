#pragma once

#include <libpq-fe.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "server/limits.h"
#include "server/options.h"

namespace webhooks::server {

// Parameters and results are in PostgreSQL's binary format, so text and bytea are their own bytes.
struct Statement {
  const char* text = nullptr;
  std::vector<std::string> parameters;
};

std::string bytea_array(const std::vector<std::string_view>& elements);

// A null is an empty string.
using Row = std::vector<std::string>;
// Nothing if the transaction is not known to have committed.
using Rows = std::optional<std::vector<Row>>;

// Runs a function on the thread that serves HTTP. It may be called from any thread.
using Post = std::function<void(std::function<void()>)>;

// The pool. Each connection has a thread, because only libpq's blocking calls go on to the next host of a
// connection string after a timeout, and even its other calls block to resolve a name.
class Database {
 public:
  Database(const Options& options, Post post);
  ~Database();

  // Runs the statement in a transaction of its own, unless it is still waiting at the deadline.
  void run(Statement statement, Clock::time_point deadline, std::function<void(Rows)> done);

 private:
  struct Job {
    Statement statement;
    Clock::time_point deadline;
    std::function<void(Rows)> done;
  };
  using Connection = std::unique_ptr<PGconn, decltype(&PQfinish)>;

  void work();
  Connection connect();
  Rows execute(Connection& connection, const Statement& statement);
  void report(const std::string& trouble);

  const std::string conninfo_;
  const std::string timeout_;  // a value for statement_timeout
  const Post post_;

  std::mutex mutex_;  // guards the members below
  std::condition_variable has_work_;
  std::deque<Job> jobs_;
  std::vector<Connection> idle_;
  Clock::time_point connect_after_;
  std::string trouble_;
  bool stopping_ = false;

  std::vector<std::jthread> threads_;
};

}  // namespace webhooks::server
