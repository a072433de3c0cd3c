#pragma once

// A connection to another PostgreSQL that never blocks, and that trusts the other end with neither time nor
// memory. Values travel in binary, and texts in the other server's own encoding.

#include "core/time.h"
#include "pg/support/child.h"
#include "pg/support/conninfo.h"
#include "pg/support/postgres.h"

struct pg_conn;
struct pg_result;

namespace webhooks::pg {

// After this error the connection is of no further use. Its message may hold any bytes.
class RemoteError : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t { kUnreachable, kTimeout, kAnswer };

  RemoteError(Kind error_kind, const std::string& message, std::string code = "")
      : std::runtime_error(message), kind(error_kind), sqlstate(std::move(code)) {}

  Kind kind;
  std::string sqlstate;
};

// The rows of an answer. A column that is missing or has another size throws RemoteError.
class RemoteRows {
 public:
  explicit RemoteRows(pg_result* result);

  [[nodiscard]] int size() const;
  [[nodiscard]] std::optional<std::string_view> text(int row, int column) const;
  // A bigint or a timestamptz.
  [[nodiscard]] std::optional<std::int64_t> number(int row, int column) const;

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
};

// The server's binary form of integers, and of arrays.
std::int64_t read_integer(std::string_view bytes);
std::string binary_integer(std::int64_t value, int size = 8);
std::string binary_array(Oid element_type, std::span<const std::string> elements);

class Remote {
 public:
  explicit Remote(Conninfo conninfo);
  ~Remote();

  // Does what can be done without waiting. True once it is connected, and has the answer to any call.
  bool advance();
  // The call fails if the answer takes longer than `timeout`, or more than `memory` bytes.
  void send(const char* sql, std::span<const std::string> parameters, Micros timeout, std::size_t memory);
  [[nodiscard]] const RemoteRows& answer() const;
  void free_answer();

  // What advance() waits for. The socket is negative while it waits for nothing.
  [[nodiscard]] int socket() const;
  [[nodiscard]] bool wants_to_write() const { return wants_to_write_; }

  // The other server's encoding, as PostgreSQL numbers them, or -1.
  [[nodiscard]] int encoding() const;

 private:
  enum class Phase : std::uint8_t { kChoosing, kResolving, kConnecting, kIdle, kCalling };

  void try_next_address();
  void resolve();
  void connect();
  bool check_login();
  void receive();
  void note_failure(const std::string& message);
  template <class Work>
  auto within_memory(Work work);

  Conninfo conninfo_;
  Phase phase_ = Phase::kChoosing;
  std::size_t next_host_ = 0;
  std::deque<Conninfo::Host> addresses_;  // of the current host, still to be tried
  std::string failures_;
  std::optional<Child> lookup_;
  std::string lookup_output_;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
  std::string login_;  // what the server has sent while logging in
  bool wants_to_write_ = false;
  Micros deadline_ = kNever;
  std::int64_t memory_left_ = 0;  // for the present call
  std::int64_t memory_kept_ = 0;  // by the connection, over all its calls
  std::optional<RemoteRows> answer_;
};

}  // namespace webhooks::pg
