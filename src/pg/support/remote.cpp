#include "pg/support/remote.h"

#include <libpq-fe.h>
#include <malloc.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <sstream>

#include "core/encoding.h"
#include "pg/support/clock.h"

namespace webhooks::pg {

namespace {

using Kind = RemoteError::Kind;

constexpr std::size_t kMemoryToConnect = std::size_t{16} << 20;  // OpenSSL may load all trusted certificates
constexpr std::size_t kMostLookupOutput = std::size_t{64} << 10;
constexpr std::size_t kLongestLogin = std::size_t{8} << 10;  // libpq reads at least this much at a time
constexpr long kMostScramRounds = 1'000'000;                 // about a second

// A server's first SCRAM message ends with the number of rounds, as in ",i=4096".
bool asks_too_many_rounds(const std::string& login) {
  for (std::size_t at = 0; (at = login.find(",i=", at)) != std::string::npos; ++at) {
    // libpq cuts the number down to an int, so a negative one could become anything.
    const long rounds = std::strtol(login.c_str() + at + 3, nullptr, 10);
    if (rounds < 0 || rounds > kMostScramRounds) return true;
  }
  return false;
}

std::int64_t allocated() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

[[noreturn]] void malformed() { throw RemoteError(Kind::kAnswer, "the answer is not of the expected shape"); }

}  // namespace

RemoteRows::RemoteRows(pg_result* result) : result_(result, PQclear) {}

int RemoteRows::size() const { return PQntuples(result_.get()); }

std::optional<std::string_view> RemoteRows::text(int row, int column) const {
  if (row >= size() || column >= PQnfields(result_.get())) malformed();
  if (PQgetisnull(result_.get(), row, column) != 0) return std::nullopt;
  return std::string_view(PQgetvalue(result_.get(), row, column), PQgetlength(result_.get(), row, column));
}

std::optional<std::int64_t> RemoteRows::number(int row, int column) const {
  const auto bytes = text(row, column);
  if (bytes && bytes->size() != sizeof(std::int64_t)) malformed();
  return bytes ? std::optional(read_integer(*bytes)) : std::nullopt;
}

std::int64_t read_integer(std::string_view bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<unsigned char>(byte);
  return static_cast<std::int64_t>(value);
}

std::string binary_integer(std::int64_t value, int size) {
  std::string bytes(size, '\0');
  for (; size > 0; value >>= 8) bytes[--size] = static_cast<char>(value);
  return bytes;
}

std::string binary_array(Oid element_type, std::span<const std::string> elements) {
  std::string bytes;
  // One dimension, no nulls, the type, the length and the first index.
  for (const std::int64_t word :
       std::initializer_list<std::int64_t>{1, 0, element_type, std::ssize(elements), 1})
    bytes += binary_integer(word, 4);
  for (const std::string& element : elements)
    bytes.append(binary_integer(std::ssize(element), 4)).append(element);
  return bytes;
}

Remote::Remote(Conninfo conninfo) : conninfo_(std::move(conninfo)), connection_(nullptr, PQfinish) {
  auto& options = conninfo_.options;
  options["client_encoding"] = "SQL_ASCII";  // which means that the server converts nothing
  options.try_emplace("application_name", "webhooks collector");
  options.try_emplace("target_session_attrs", "read-write");
  options.try_emplace("gssencmode", "disable");  // asking for a Kerberos ticket would block
}

Remote::~Remote() = default;

// libpq has no limit on what a server may send. But it allocates a message's room as soon as it has read the
// header, so this sees a huge one before that memory is touched.
template <class Work>
auto Remote::within_memory(Work work) {
  const std::int64_t before = allocated();
  const auto result = work();
  const std::int64_t growth = allocated() - before;
  memory_left_ -= growth;
  memory_kept_ = std::max<std::int64_t>(memory_kept_ + growth, 0);
  if (memory_left_ < 0) throw RemoteError(Kind::kAnswer, "the answer is larger than was asked for");
  return result;
}

bool Remote::advance() {
  if (phase_ == Phase::kResolving) resolve();
  if (phase_ == Phase::kConnecting) connect();
  while (phase_ == Phase::kChoosing) try_next_address();
  if (phase_ == Phase::kCalling) receive();
  return phase_ == Phase::kIdle;
}

const RemoteRows& Remote::answer() const {
  if (!answer_) malformed();
  return *answer_;
}

void Remote::free_answer() {
  within_memory([&] { return std::exchange(answer_, std::nullopt).has_value(); });
}

int Remote::socket() const {
  if (phase_ == Phase::kResolving && lookup_) return lookup_->socket();
  return phase_ == Phase::kIdle ? -1 : PQsocket(connection_.get());
}

int Remote::encoding() const {
  const char* name = PQparameterStatus(connection_.get(), "server_encoding");
  return name != nullptr ? pg_valid_server_encoding(name) : -1;
}

void Remote::note_failure(const std::string& message) {
  failures_.append(failures_.empty() ? "" : "; ").append(trimmed(message).substr(0, 1000));
  lookup_.reset();
  connection_.reset();
  phase_ = Phase::kChoosing;
}

// libpq would block while it looks a name up, and without blocking it never gives up on a silent host. So it
// is given one address at a time.
void Remote::try_next_address() {
  deadline_ = steady_clock() + conninfo_.timeout;
  wants_to_write_ = false;
  if (addresses_.empty()) {
    if (next_host_ == conninfo_.hosts.size()) throw RemoteError(Kind::kUnreachable, failures_);
    const Conninfo::Host& host = conninfo_.hosts[next_host_++];
    if (host.address.empty() && !host.name.starts_with('/')) {
      // The system's own resolver, in a process that can be killed.
      const std::array<const char*, 5> argv{"/usr/bin/getent", "--no-idn", "ahosts", host.name.c_str(),
                                            nullptr};
      lookup_.emplace(argv.data(), environ, STDOUT_FILENO);
      lookup_output_.clear();
      phase_ = Phase::kResolving;
      return;
    }
    addresses_.push_back(host);
  }

  const Conninfo::Host host = std::move(addresses_.front());
  addresses_.pop_front();
  std::vector<const char*> keywords{"host", "hostaddr", "port"};
  std::vector<const char*> values{host.name.c_str(), host.address.c_str(), host.port.c_str()};
  for (const auto& [keyword, value] : conninfo_.options) {
    keywords.push_back(keyword.c_str());
    values.push_back(value.c_str());
  }
  keywords.push_back(nullptr);
  values.push_back(nullptr);
  connection_.reset(PQconnectStartParams(keywords.data(), values.data(), 0));
  if (PQstatus(connection_.get()) == CONNECTION_BAD) return note_failure(PQerrorMessage(connection_.get()));
  PQsetNoticeReceiver(
      connection_.get(), [](void* /*arg*/, const PGresult* /*notice*/) {}, nullptr);
  memory_left_ = kMemoryToConnect;
  memory_kept_ = 0;
  login_.clear();
  wants_to_write_ = true;
  phase_ = Phase::kConnecting;
}

void Remote::resolve() {
  const Conninfo::Host& host = conninfo_.hosts[next_host_ - 1];
  std::array<char, 4096> buffer{};
  while (lookup_ && lookup_output_.size() < kMostLookupOutput) {
    const auto count = lookup_->read(buffer);
    if (!count) break;
    if (*count == 0 && steady_clock() > deadline_) note_failure("looking up " + host.name + " timed out");
    if (*count == 0) return;
    lookup_output_.append(buffer.data(), *count);
  }
  // Each line has an address and a kind of socket.
  std::istringstream words(lookup_output_);
  for (std::string previous, word; words >> word; previous = word) {
    if (word == "STREAM") addresses_.push_back({host.name, previous, host.port});
  }
  if (addresses_.empty()) return note_failure("no address was found for " + host.name);
  lookup_.reset();
  phase_ = Phase::kChoosing;
}

// libpq computes as many SCRAM rounds as the server asks for, and nothing can interrupt it. So this looks at
// what libpq is about to read, and throws if that is too many. It is false while there is nothing to read
// yet.
bool Remote::check_login() {
  if (PQstatus(connection_.get()) != CONNECTION_AWAITING_RESPONSE) return true;
  std::array<char, kLongestLogin> bytes{};
  ssize_t count = 0;
  if (auto* tls = static_cast<SSL*>(PQsslStruct(connection_.get(), "OpenSSL"))) {
    ERR_clear_error();
    count = SSL_peek(tls, bytes.data(), bytes.size());
    const int failure = SSL_get_error(tls, static_cast<int>(count));
    if (failure == SSL_ERROR_WANT_READ) return false;
    // An alert, such as the one for a bad client certificate, can be read only once.
    if (const char* reason = failure == SSL_ERROR_SSL ? ERR_reason_error_string(ERR_get_error()) : nullptr) {
      note_failure(std::string("TLS with ") + PQhost(connection_.get()) + " failed: " + reason);
      return false;
    }
  } else {
    count = recv(socket(), bytes.data(), bytes.size(), MSG_PEEK);
  }
  login_.append(bytes.data(), std::max<ssize_t>(count, 0));
  if (login_.size() >= kLongestLogin)
    throw RemoteError(Kind::kAnswer, "the answers to the login are too long");
  if (asks_too_many_rounds(login_)) {
    throw RemoteError(Kind::kAnswer,
                      "the login asks for more than " + std::to_string(kMostScramRounds) +
                          " SCRAM rounds; set the password again with a lower scram_iterations");
  }
  return true;
}

void Remote::connect() {
  pollfd wanted{socket(), static_cast<short>(wants_to_write_ ? POLLOUT : POLLIN), 0};
  if (poll(&wanted, 1, 0) > 0 && check_login()) {
    const PostgresPollingStatusType status = within_memory([&] { return PQconnectPoll(connection_.get()); });
    if (status == PGRES_POLLING_FAILED) return note_failure(PQerrorMessage(connection_.get()));
    wants_to_write_ = status == PGRES_POLLING_WRITING;
    if (status == PGRES_POLLING_OK) {
      PQsetnonblocking(connection_.get(), 1);
      phase_ = Phase::kIdle;
      return;
    }
  }
  if (phase_ == Phase::kConnecting && steady_clock() > deadline_)
    note_failure(std::string("connecting to ") + PQhost(connection_.get()) + " timed out");
}

void Remote::send(const char* sql, std::span<const std::string> parameters, Micros timeout,
                  std::size_t memory) {
  // libpq keeps every setting that a server reports until the connection ends.
  if (std::cmp_greater(memory_kept_, kMemoryToConnect + memory))
    throw RemoteError(Kind::kAnswer, "the connection holds more memory than its answers need");
  std::vector<const char*> values;
  std::vector<int> lengths;
  for (const std::string& parameter : parameters) {
    values.push_back(parameter.data());
    lengths.push_back(static_cast<int>(parameter.size()));
  }
  const std::vector<int> binary(parameters.size(), 1);
  PGconn* connection = connection_.get();
  if (PQsendQueryParams(connection, sql, static_cast<int>(values.size()), nullptr, values.data(),
                        lengths.data(), binary.data(), 1) == 0) {
    throw RemoteError(Kind::kUnreachable, PQerrorMessage(connection));
  }
  wants_to_write_ = PQflush(connection) != 0;
  deadline_ = steady_clock() + timeout;
  memory_left_ = static_cast<std::int64_t>(memory);
  answer_.reset();
  phase_ = Phase::kCalling;
}

// The rows come before the call's transaction has committed, so they count only once the server is ready
// again.
void Remote::receive() {
  PGconn* connection = connection_.get();
  const int unsent = wants_to_write_ ? PQflush(connection) : 0;
  wants_to_write_ = unsent > 0;
  const auto is_busy = [&] { return PQisBusy(connection) != 0; };
  bool alive = unsent >= 0;
  bool busy = within_memory([&] {
    alive = alive && PQconsumeInput(connection) != 0;
    return is_busy();
  });
  if (!alive) throw RemoteError(Kind::kUnreachable, PQerrorMessage(connection));
  for (; !busy; busy = within_memory(is_busy)) {
    PGresult* result = PQgetResult(connection);
    if (result == nullptr) {
      if (!answer_) malformed();
      while (PGnotify* notification = PQnotifies(connection)) PQfreemem(notification);
      phase_ = Phase::kIdle;
      return;
    }
    answer_.emplace(result);
    if (PQresultStatus(result) == PGRES_TUPLES_OK) continue;
    const char* message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char* sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (message == nullptr || sqlstate == nullptr) malformed();
    // Class 08 is a failed connection, which a pooler reports so, and 57P a server that is going down.
    const bool gone =
        std::string_view(sqlstate).starts_with("08") || std::string_view(sqlstate).starts_with("57P");
    throw RemoteError(gone ? Kind::kUnreachable : Kind::kAnswer, message, sqlstate);
  }
  if (steady_clock() > deadline_) throw RemoteError(Kind::kTimeout, "the source did not answer in time");
}

}  // namespace webhooks::pg
