// Connections and the HTTP protocol, on one thread. This is the only file that includes Boost, which is slow
// to compile.

#include "server/http.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <set>
#include <sstream>

#include "server/log.h"
#include "server/service.h"

namespace webhooks::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using namespace std::chrono_literals;
using asio::ip::tcp;
using boost::system::error_code;
using std::chrono::seconds;

constexpr std::size_t kMaxHeaderSize = 16 << 10;
constexpr std::size_t kReadSize = 4 << 10;
// How much longer than the query timeout a request may wait for its turn and its answer.
constexpr seconds kQueueTime = 5s;
// Closing a socket with unread bytes resets it, and the client may then never see why it was refused.
constexpr seconds kLingerTime = 2s;

std::string_view view_of(boost::beast::string_view text) { return {text.data(), text.size()}; }

class Session;

struct Listener {
  explicit Listener(Options given);
  void accept();
  void watch_deadlines();
  void stop();

  Options options;
  asio::io_context io{1};
  tcp::acceptor acceptor{io};
  asio::steady_timer accept_pause{io};
  asio::steady_timer tick{io};
  Service service{options, [this](std::function<void()> task) { asio::post(io, std::move(task)); }};
  std::set<Session*> sessions;  // the open ones
  bool stopping = false;
};

// One client's connection. It lives for as long as a read, a write or the service refers to it.
class Session : public std::enable_shared_from_this<Session> {
 public:
  enum class Step : std::uint8_t { kIdle, kHeaders, kService, kBody, kWrite, kLinger, kClosed };

  Session(Listener& listener, tcp::socket socket) : listener_(listener), socket_(std::move(socket)) {
    listener_.sessions.insert(this);
  }
  ~Session() { close(); }

  void await_request(std::size_t timeout) {
    exchange_.reset();
    parser_.emplace();
    parser_->header_limit(kMaxHeaderSize);
    parser_->body_limit(UINT64_MAX);  // The limit depends on the token, so it is set after the headers.
    enter(Step::kIdle, seconds(timeout));
    parse();
  }

  void turn_away() {
    parser_.emplace();
    refuse(error(503, "too_many_connections", "The server has no connection free. Try again in a second."));
  }

  void close() {
    if (std::exchange(step_, Step::kClosed) == Step::kClosed) return;
    listener_.sessions.erase(this);
    error_code ignored;
    socket_.close(ignored);
    if (listener_.stopping && listener_.sessions.empty()) listener_.io.stop();
  }

  void check_deadline(Clock::time_point now) {
    if (now < deadline_) return;
    if (step_ == Step::kService) return refuse(unavailable());
    if (step_ != Step::kHeaders && step_ != Step::kBody) return close();
    refuse(error(408, "request_timeout", "The request did not arrive in time."));
  }

  // Whether it has no request, or only an answer to write for someone without a good token.
  [[nodiscard]] bool is_expendable() const {
    return !exchange_ || (step_ == Step::kWrite && exchange_->body_limit == 0);
  }
  [[nodiscard]] bool is_idle() const {
    error_code ignored;
    return step_ == Step::kIdle && socket_.available(ignored) == 0;
  }
  [[nodiscard]] Clock::time_point since() const { return since_; }

 private:
  void enter(Step step, Clock::duration time) {
    step_ = step;
    since_ = Clock::now();
    deadline_ = since_ + time;
  }
  void await_client(Step step) { enter(step, seconds(listener_.options.client_timeout)); }
  void await_service() {
    enter(Step::kService, seconds(listener_.options.query_timeout) + kQueueTime);
    exchange_->deadline = deadline_;
  }

  void read() {
    const Step step = step_;
    const auto space =
        buffer_.prepare(step == Step::kBody || step == Step::kLinger ? 4 * kReadSize : kReadSize);
    socket_.async_read_some(space,
                            [this, self = shared_from_this(), step](error_code failure, std::size_t size) {
                              if (step_ != step) return;  // A deadline has passed meanwhile.
                              if (failure) return close();
                              if (step == Step::kLinger) return read();
                              buffer_.commit(size);
                              parse();
                            });
  }

  void parse() {
    while (buffer_.size() > 0) {
      if (step_ == Step::kIdle) await_client(Step::kHeaders);
      error_code failure;
      buffer_.consume(parser_->put(buffer_.data(), failure));
      // Beast sets no limit on the line before a chunk, or on trailers.
      if (failure == http::error::need_more && buffer_.size() <= kMaxHeaderSize) break;
      if (failure == http::error::body_limit) return refuse(too_large(*exchange_));
      if (failure == http::error::header_limit || failure == http::error::need_more)
        return refuse(error(431, "headers_too_large", "The path and headers may have 16384 bytes."));
      if (failure) return refuse(error(400, "bad_request", "The request is not valid HTTP/1.1."));
      if (step_ == Step::kHeaders) return admit();
      if (parser_->is_done()) return answer();
    }
    if (step_ != Step::kBody || listener_.service.make_room(*exchange_, parser_->get().body().size()))
      return read();
    await_service();
    listener_.service.await_room(exchange_, [this, self = shared_from_this()] {
      if (step_ != Step::kService) return;
      await_client(Step::kBody);
      read();
    });
  }

  void admit() {
    const auto& message = parser_->get();
    exchange_ = std::make_shared<Exchange>();
    Request& request = exchange_->request;
    request.method = view_of(message.method_string());
    if (!request.set_target(view_of(message.target())))
      return refuse(error(400, "bad_request", "The path or query is not properly percent-encoded."));
    // A proxy that read the length of such a request otherwise could smuggle a second one inside it.
    if (message.count(http::field::transfer_encoding) > 0 && !parser_->chunked())
      return refuse(error(400, "bad_request", "The only transfer encoding is chunked."));
    request.set_authorization(view_of(message[http::field::authorization]));
    request.accepts_gzip = http::ext_list(message[http::field::accept_encoding]).exists("gzip");
    request.idempotency_key = view_of(message["idempotency-key"]);
    if (!parser_->chunked()) exchange_->announced_size = parser_->content_length().value_or(0);

    await_service();
    listener_.service.admit(exchange_, [this, self = shared_from_this()](std::optional<Response> response) {
      if (step_ != Step::kService) return;
      if (response) return respond(std::move(*response));
      if (parser_->is_done()) return answer();
      parser_->body_limit(exchange_->body_limit);
      await_client(Step::kBody);
      if (!boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) return parse();
      head_ = "HTTP/1.1 100 Continue\r\n\r\n";
      await_client(Step::kWrite);
      write([this] {
        await_client(Step::kBody);
        parse();
      });
    });
  }

  void answer() {
    if (!exchange_->request.set_body(std::move(parser_->get().body()))) {
      return respond(
          error(400, "too_deep", "JSON may nest " + std::to_string(kMaxNesting) + " levels deep."));
    }
    await_service();
    listener_.service.answer(exchange_, [this, self = shared_from_this()](Response response) {
      if (step_ == Step::kService) respond(std::move(response));
    });
  }

  // Responds and ends the connection, because what follows on it cannot be trusted to be a request.
  void refuse(Response response) {
    error_code ignored;
    socket_.cancel(ignored);
    respond(std::move(response), false);
  }

  void respond(Response response, bool reusable = true) {
    reusable = reusable && parser_->is_done() && parser_->keep_alive() && !listener_.stopping;
    const auto add = [this](std::string_view name, std::string_view value) {
      head_.append(name).append(": ").append(value).append("\r\n");
    };
    head_ = "HTTP/1.1 " + std::to_string(response.status) + " ";
    head_.append(view_of(http::obsolete_reason(http::int_to_status(response.status)))).append("\r\n");
    if (!response.content_type.empty()) add("Content-Type", response.content_type);
    if (response.status != 204 && response.status != 304)
      add("Content-Length", std::to_string(response.body.size()));
    if (response.status == 401) add("WWW-Authenticate", "Bearer");
    if (response.status == 429 || response.status == 503) add("Retry-After", "1");
    if (response.headers.empty()) add("Cache-Control", "no-store");
    for (const auto& [name, value] : response.headers) add(name, value);
    add("X-Content-Type-Options", "nosniff");
    add("Connection", reusable ? "keep-alive" : "close");
    head_ += "\r\n";
    if (!exchange_ || exchange_->request.method != "HEAD") body_ = std::move(response.body);

    await_client(Step::kWrite);
    write([this, reusable] {
      std::string().swap(body_);
      if (reusable && !listener_.stopping) return await_request(listener_.options.idle_timeout);
      exchange_.reset();
      if (parser_->is_done() && buffer_.size() == 0) return close();
      parser_.reset();
      error_code ignored;
      socket_.shutdown(tcp::socket::shutdown_send, ignored);
      enter(Step::kLinger, kLingerTime);
      read();
    });
  }

  void write(std::function<void()> then) {
    asio::async_write(
        socket_, std::array{asio::buffer(head_), asio::buffer(body_)},
        [this, self = shared_from_this(), then = std::move(then)](error_code failure, std::size_t) {
          failure || step_ == Step::kClosed ? close() : then();
        });
  }

  Listener& listener_;
  tcp::socket socket_;
  Step step_ = Step::kIdle;
  Clock::time_point since_;
  Clock::time_point deadline_;
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::string_body>> parser_;
  ExchangePtr exchange_;
  std::string head_;
  std::string body_;
};

Listener::Listener(Options given) : options(std::move(given)) {
  try {
    acceptor = tcp::acceptor(io, *tcp::resolver(io).resolve(options.host, options.port).begin());
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error("cannot listen on " + options.host + ":" + options.port + ": " +
                             error.code().message());
  }
  const auto url = [](const tcp::endpoint& of) { return (std::ostringstream() << "http://" << of).str(); };
  tcp::endpoint local = acceptor.local_endpoint();
  log("listening on " + url(local));
  // A container listens on all addresses, and a browser cannot open a link to those.
  if (local.address().is_unspecified())
    local.address(asio::ip::make_address(local.address().is_v4() ? "127.0.0.1" : "::1"));
  if (options.public_url.empty()) options.public_url = url(local);
}

void Listener::accept() {
  acceptor.async_accept([this](error_code failure, tcp::socket socket) {
    if (stopping) return;
    if (failure) {
      // Out of descriptors, it would fail again at once.
      accept_pause.expires_after(50ms);
      return accept_pause.async_wait([this](error_code) { accept(); });
    }
    // A newcomer takes the place of whoever has been silent for longest, so silent clients lock nobody out.
    if (sessions.size() >= options.max_connections) {
      Session* oldest = nullptr;
      for (Session* session : sessions) {
        if (session->is_expendable() && (oldest == nullptr || session->since() < oldest->since()))
          oldest = session;
      }
      if (oldest != nullptr) oldest->close();
    }
    socket.set_option(tcp::no_delay(true), failure);
    const auto session = std::make_shared<Session>(*this, std::move(socket));
    if (sessions.size() > options.max_connections) {
      session->turn_away();
    } else {
      session->await_request(options.client_timeout);
    }
    accept();
  });
}

// One timer for all costs less than setting one for each step of each request.
void Listener::watch_deadlines() {
  const auto now = Clock::now();
  for (Session* session : std::vector(sessions.begin(), sessions.end())) {
    stopping && session->is_idle() ? session->close() : session->check_deadline(now);
  }
  service.note_queue_age(now);
  tick.expires_after(250ms);
  tick.async_wait([this](error_code cancelled) {
    if (!cancelled) watch_deadlines();
  });
}

void Listener::stop() {
  log("stopping");
  stopping = true;
  acceptor.close();
  watch_deadlines();
  if (sessions.empty()) io.stop();
}

}  // namespace

void serve_http(Options options) {
  Listener listener(std::move(options));
  asio::signal_set signals(listener.io, SIGTERM, SIGINT);
  signals.async_wait([&](error_code, int) { listener.stop(); });
  listener.accept();
  listener.watch_deadlines();
  listener.io.run();
  // A thread may still wait for a database that has fallen silent, so none is joined.
  std::_Exit(0);
}

}  // namespace webhooks::server
