#include "sender/transfer.h"

#include <strings.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <utility>

#include "core/encoding.h"
#include "core/excerpt.h"
#include "core/oauth/protocol.h"
#include "sender/retry_after.h"

namespace webhooks::sender {
namespace {

constexpr long kConnectTimeoutMs = 3000;
// How long libcurl remembers a pin's addresses. It is short because libcurl scans all that it remembers.
constexpr long kPinMemorySeconds = 10;
constexpr long kMaxIdleSeconds = 60;
constexpr std::size_t kMaxHeaderBytes = std::size_t{64} << 10;
constexpr std::size_t kMaxKeptStorage = std::size_t{32} << 10;
constexpr long kUsualUploadBuffer = 64L << 10;
constexpr long kLargeUploadBuffer = 256L << 10;

// Beyond an excerpt, a response's body is read only so that its connection can be used again. A token
// response has the same limit on its size, but all of the request's time.
constexpr std::size_t kMaxDrainBytes = std::size_t{64} << 10;
constexpr Micros kMaxDrainTime = 250 * kMillisecond;

Transfer& self(void* pointer) { return *static_cast<Transfer*>(pointer); }

template <class T>
T info(CURL* handle, CURLINFO name) {
  T value{};
  curl_easy_getinfo(handle, name, &value);
  return value;
}

Result blank_result(std::uint64_t id) {
  Result result;
  result.id = id;
  return result;
}

std::int64_t parse_date(const char* text) { return curl_getdate(text, nullptr); }

// Copies the value if the line is that header. The name ends with its colon.
void copy_header(std::string_view line, std::string_view name, std::string& value) {
  if (line.size() > name.size() && strncasecmp(line.data(), name.data(), name.size()) == 0) {
    value = trimmed(line.substr(name.size()));
  }
}

}  // namespace

Transfer::Transfer(event_base* loop, Sockets& sockets, Pacer& handshakes,
                   std::function<void(Transfer&)> overdue)
    : sockets_(sockets),
      handshakes_(handshakes),
      handle_(allocated(curl_easy_init())),
      timer_(loop, [this, overdue = std::move(overdue)] {
        if (still_uploading()) return timer_.fire_in(kMaxDrainTime);
        overdue(*this);
      }) {
  set_constant_options();
}

Transfer& Transfer::of(CURL* handle) { return self(info<void*>(handle, CURLINFO_PRIVATE)); }

void Transfer::set_constant_options() {
  const auto set = [this](CURLoption option, auto value) {
    if (curl_easy_setopt(handle(), option, value) != CURLE_OK) {
      throw std::runtime_error("libcurl lacks an option; it must be built with OpenSSL");
    }
  };
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_HTTP_VERSION,
      long{CURL_HTTP_VERSION_1_1});  // 7.88 can report a reset HTTP/2 stream as a success
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_CONNECTTIMEOUT_MS, kConnectTimeoutMs);
  set(CURLOPT_MAXAGE_CONN, kMaxIdleSeconds);
  set(CURLOPT_MAXLIFETIME_CONN, long{kConnectionLifetime / kSecond});
  set(CURLOPT_DNS_CACHE_TIMEOUT, kPinMemorySeconds);
  set(CURLOPT_NOPROXY, "");
  set(CURLOPT_HTTPPROXYTUNNEL, 1L);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);

  set(CURLOPT_SSLVERSION, long{CURL_SSLVERSION_TLSv1_2});
  set(CURLOPT_SSL_SESSIONID_CACHE, 0L);  // SessionCache does this
  // The authorities come from TlsSettings. libcurl would parse its own for every connection.
  set(CURLOPT_CAINFO, static_cast<char*>(nullptr));
  set(CURLOPT_CAPATH, static_cast<char*>(nullptr));

  for (const CURLoption data : {CURLOPT_PRIVATE, CURLOPT_SSL_CTX_DATA, CURLOPT_OPENSOCKETDATA,
                                CURLOPT_PREREQDATA, CURLOPT_HEADERDATA, CURLOPT_WRITEDATA}) {
    set(data, this);
  }
  set(
      CURLOPT_RESOLVER_START_FUNCTION, +[](void*, void*, void*) { return 1; });  // only pins give addresses
  set(
      CURLOPT_SSL_CTX_FUNCTION, +[](CURL*, void* context, void* transfer) {
        self(transfer).progress_.handshake =
            Handshake::observe(static_cast<SSL_CTX*>(context), self(transfer).pin_->session());
        if (self(transfer).pin_->tls().apply(static_cast<SSL_CTX*>(context))) return CURLE_OK;
        self(transfer).progress_.own_cause = Failure::kLocal;
        return CURLE_SSL_CERTPROBLEM;
      });
  set(
      CURLOPT_OPENSOCKETFUNCTION, +[](void* transfer, curlsocktype, curl_sockaddr* address) {
        return self(transfer).open_socket(*address);
      });
  set(CURLOPT_CLOSESOCKETDATA, &sockets_);
  set(
      CURLOPT_CLOSESOCKETFUNCTION,
      +[](void* sockets, int fd) { return static_cast<Sockets*>(sockets)->close(fd); });
  set(
      CURLOPT_PREREQFUNCTION, +[](void* transfer, char* peer, char*, int, int local_port) {
        return self(transfer).approve_connection(peer, local_port) ? CURL_PREREQFUNC_OK
                                                                   : CURL_PREREQFUNC_ABORT;
      });
  set(
      CURLOPT_HEADERFUNCTION, +[](char* line, std::size_t, std::size_t size, void* transfer) {
        return self(transfer).take_header({line, size}) ? size : 0;
      });
  set(
      CURLOPT_WRITEFUNCTION, +[](char* bytes, std::size_t, std::size_t size, void* transfer) {
        return self(transfer).take_body({bytes, size}) ? size : 0;
      });
}

void Transfer::load(const Request& request, std::unique_ptr<char[]> large_buffer, std::size_t excerpt_size) {
  result_ = blank_result(request.id);
  timeout_ = request.timeout_ms * kMillisecond;
  excerpt_size_ = excerpt_size;
  for_token_ = request.for_token;
  fresh_ = request.fresh;
  began_ = monotonic_now();
  large_buffer_ = std::move(large_buffer);

  constexpr std::string_view kNoExpect("Expect:\0", 8);  // or libcurl waits for a 100 that may never come
  // Version 0.1.0 stored URLs without encoding them.
  storage_.assign(root_of(request.url));
  append_encoded(storage_, request.url.substr(storage_.size()));
  const std::size_t headers_start = storage_.size() + 1;
  storage_.append(1, '\0').append(request.headers).append(kNoExpect);
  const std::size_t body_start = storage_.size();
  if (!large_buffer_) storage_.append(request.body);
  body_ = large_buffer_ ? request.body : std::string_view(storage_).substr(body_start);
  link_headers(&storage_[headers_start], request.headers.size());
}

// Builds libcurl's list of headers over the lines where they lie, to save an allocation for each. The list
// also takes the "Expect:" line that load() put after them.
void Transfer::link_headers(char* lines, std::size_t size) {
  headers_.clear();
  char* line = lines;
  while (line < lines + size) {
    const std::string_view text(line);
    // libcurl drops "Name:", and sends "Name;" as a header without a value.
    if (const auto last = text.find_last_not_of(" \t"); last != text.npos && last == text.find(':')) {
      line[last] = ';';
      line[last + 1] = '\0';
    }
    headers_.push_back({line, nullptr});
    line += text.size() + 1;
  }
  headers_.push_back({line, nullptr});
  for (std::size_t i = 1; i < headers_.size(); ++i) headers_[i - 1].next = &headers_[i];
}

void Transfer::await_dns() { timer_.fire_in(timeout_); }

void Transfer::set_pin(std::shared_ptr<Pin> pin) {
  timer_.cancel();
  pin_ = std::move(pin);
  pinned_ = monotonic_now();
}

void Transfer::start(bool paced) {
  if (paced) ticket_ = handshakes_.enter();
  began_ += monotonic_now() - pinned_;
  curl_easy_setopt(handle(), CURLOPT_URL, storage_.c_str());
  curl_easy_setopt(handle(), CURLOPT_HTTPHEADER, headers_.data());
  curl_easy_setopt(handle(), CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body_.size()));
  curl_easy_setopt(handle(), CURLOPT_POSTFIELDS, body_.data());
  if (large_buffer_) curl_easy_setopt(handle(), CURLOPT_UPLOAD_BUFFERSIZE, kLargeUploadBuffer);
  begin_exchange(false);
}

bool Transfer::restart_if_stale(CURLcode code) {
  const bool session_failed = progress_.handshake && progress_.handshake->withdraw_session();
  if (!progress_.stale && (!session_failed || code == CURLE_OPERATION_TIMEDOUT)) return false;
  begin_exchange(true);
  return true;
}

void Transfer::begin_exchange(bool reconnect) {
  progress_ = {};
  proxy_target_ = pin_->aim(handle());
  const Micros left = began_ + timeout_ - monotonic_now();
  curl_easy_setopt(handle(), CURLOPT_TIMEOUT_MS,
                   static_cast<long>(std::max<Micros>(1, left / kMillisecond + 1)));
  curl_easy_setopt(handle(), CURLOPT_FRESH_CONNECT, reconnect ? 1L : 0L);
}

// When a reused connection ends without an answer, libcurl sends the request again by itself. That is right
// only if the receiver never got it. Otherwise it would get a request that nobody recorded or rate-limited.
bool Transfer::may_write() {
  if (!progress_.connected) return true;
  progress_.stale = progress_.reuse && progress_.reuse->missed_request();
  progress_.own_cause = Detail::kConnectionReset;
  return false;
}

int Transfer::open_socket(const curl_sockaddr& address) {
  if (!may_write()) return CURL_SOCKET_BAD;
  const Address peer = Address::of(address.addr);
  if (!pin_->may_dial(peer)) {
    progress_.own_cause = Failure::kLocal;
    return CURL_SOCKET_BAD;
  }
  if (progress_.dialled && last_address_refused()) progress_.refused = true;
  const int fd = sockets_.open(address, pin_);
  if (fd != CURL_SOCKET_BAD) {
    dialled_.push_back(fd);
    progress_.dialled = true;
    result_.remote_ip = (pin_->proxied() ? proxy_target_ : peer).bytes;
  } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
    progress_.own_cause = Failure::kLocal;
  }
  return fd;
}

void Transfer::end_handshake() {
  handshakes_.leave(std::exchange(ticket_, 0));
  for (const int fd : dialled_) sockets_.forget_if_closed(fd);
  dialled_.clear();
}

// Runs before the request is written, on a new connection and a reused one alike.
bool Transfer::approve_connection(const char* peer_text, int local_port) {
  if (!may_write()) return false;
  const auto peer = Address::parse(peer_text);
  if (!peer || !pin_->may_dial(*peer)) {
    progress_.own_cause = Failure::kLocal;
    return false;
  }
  const Pin::Ends ends(*peer, local_port);
  for (const int fd : dialled_) sockets_.note_connected(fd, *pin_, ends);
  end_handshake();
  if (!progress_.dialled) progress_.reuse = sockets_.begin_reuse(*pin_, ends);
  progress_.stale = progress_.reuse && progress_.reuse->stale();
  if (progress_.stale) return false;

  progress_.connected = true;
  progress_.own_cause = Failure::kNone;
  result_.remote_ip = (pin_->proxied() ? proxy_target_ : *peer).bytes;
  const auto* tls = info<curl_tlssessioninfo*>(handle(), CURLINFO_TLS_SSL_PTR);
  if (tls == nullptr || tls->internals == nullptr) return true;
  if (progress_.handshake) progress_.handshake->accept(static_cast<SSL*>(tls->internals));
  describe_tls(static_cast<SSL*>(tls->internals), result_);
  return true;
}

bool Transfer::take_header(std::string_view line) {
  progress_.header_bytes += line.size();
  if (progress_.header_bytes > kMaxHeaderBytes) return false;
  if (result_.status != 0) return true;  // a trailer

  const long status = info<long>(handle(), CURLINFO_RESPONSE_CODE);
  if (line != "\r\n" && line != "\n") {
    if (status >= 300) {
      copy_header(line, "retry-after:", progress_.retry_after);
      copy_header(line, "date:", progress_.date);
      copy_header(line, "location:", progress_.location);
    }
    return true;
  }

  if (status < 200 || status > 999) {
    return status >= 100 && status < 200 && status != 101;  // an interim answer: the real one follows
  }
  progress_.stale = status >= 300 && progress_.reuse && progress_.reuse->missed_request();
  if (progress_.stale) return false;
  result_.status = static_cast<std::uint16_t>(status);
  if (for_token_) return status < 300;  // of any other response, the status says enough
  result_.retry_after_s = retry_after();
  if (is_redirect(result_.status)) {
    result_.detail = Detail::kRedirect;
    result_.location = redirect_target(storage_.substr(0, storage_.find('\0')), progress_.location);
  }
  stop_clock();
  timer_.fire_in(kMaxDrainTime);
  return true;
}

bool Transfer::take_body(std::string_view bytes) {
  if (for_token_) {
    progress_.body += bytes;
  } else if (result_.status >= 300 && excerpt_size_ > 0) {
    // With three bytes to spare, a character that the limit cuts is not mistaken for invalid.
    progress_.body += bytes.substr(0, excerpt_size_ + 3 - progress_.body.size());
  }
  progress_.body_bytes += bytes.size();
  return progress_.body_bytes <= kMaxDrainBytes;
}

// A date is measured from the answer's own Date, so that it does not matter whether our clock agrees.
std::uint32_t Transfer::retry_after() const {
  if (progress_.retry_after.empty()) return 0;
  const std::int64_t their_now = parse_date(progress_.date.c_str());
  return retry_after_seconds(progress_.retry_after, their_now > 0 ? their_now : std::time(nullptr),
                             parse_date);
}

// A receiver may answer 2xx first and read the body afterwards.
bool Transfer::still_uploading() const {
  return result_.status / 100 == 2 &&
         std::cmp_less(info<curl_off_t>(handle(), CURLINFO_SIZE_UPLOAD_T), body_.size());
}

bool Transfer::last_address_refused() const {
  return info<long>(handle(), CURLINFO_OS_ERRNO) == ECONNREFUSED;
}

// libcurl's code says little by itself. What it means depends on how far the request had come.
Cause Transfer::cause_of(CURLcode code) const {
  if (progress_.own_cause.failed()) return progress_.own_cause;
  const bool timed_out = code == CURLE_OPERATION_TIMEDOUT;
  const Handshake* handshake = progress_.handshake.get();
  if (progress_.connected) {
    if (timed_out) return Detail::kResponseTimeout;
    // In TLS 1.3 a receiver rejects our certificate only after the handshake looks complete.
    if (handshake != nullptr && handshake->got_fatal_alert()) return handshake->fault(false);
    const bool broke = code == CURLE_GOT_NOTHING || code == CURLE_RECV_ERROR || code == CURLE_SEND_ERROR;
    return broke ? Detail::kConnectionReset : Detail::kMalformedResponse;
  }
  if (code == CURLE_OUT_OF_MEMORY) return Failure::kLocal;
  if (handshake != nullptr) {
    return timed_out ? Detail::kHandshakeTimeout : handshake->fault(code == CURLE_PEER_FAILED_VERIFICATION);
  }
  if (pin_->proxied()) {
    if (timed_out) return Detail::kProxyTimeout;
    const long status = info<long>(handle(), CURLINFO_HTTP_CONNECTCODE);
    // Current libcurl gives this code for a tunnel that was refused, too.
    if (code == CURLE_COULDNT_CONNECT && status == 0) return Detail::kProxyUnreachable;
    return status == 401 || status == 407 ? Detail::kProxyAuthentication : Detail::kProxyRefused;
  }
  if (timed_out) return Detail::kConnectTimeout;
  // If one address refuses and another has no route from here, the refusal is what its owner can act on.
  const bool refused = progress_.refused || (progress_.dialled && last_address_refused());
  return refused ? Detail::kConnectionRefused : Detail::kUnreachable;
}

void Transfer::stop_clock() {
  result_.duration_us = static_cast<std::uint32_t>(std::min<Micros>(monotonic_now() - began_, UINT32_MAX));
}

Result Transfer::conclude(CURLcode code) {
  if (!progress_.connected) pin_->give_up_on(proxy_target_);
  if (for_token_) return conclude_token(code);
  if (progress_.handshake) result_.cert_sha256 = progress_.handshake->fingerprint();
  result_.response = excerpt(progress_.body, excerpt_size_);
  return end(result_.status != 0 ? Cause() : cause_of(code));
}

Result Transfer::conclude_token(CURLcode code) {
  if (result_.status < 300 && code != CURLE_OK) return fail(cause_of(code));
  TokenResponse response = read_token_response(result_.status, progress_.body);
  result_ = blank_result(result_.id);
  result_.status = response.token.empty() ? 0 : 200;
  result_.token = std::move(response.token);
  result_.token_lifetime_s = response.lifetime_s;
  stop_clock();
  return end(response.failure);
}

Result Transfer::fail(Cause cause) {
  if (!for_token_) return end(cause);
  result_ = blank_result(result_.id);
  return end(token_failure(cause));
}

Result Transfer::end(Cause cause) {
  if (cause.failed()) {
    result_.failure = cause.failure;
    result_.detail = cause.detail;
    stop_clock();
  }
  ++generation_;
  timer_.cancel();
  end_handshake();
  pin_.reset();
  std::exchange(progress_, {});  // unlike an assignment, this frees the strings
  // Setting the size also frees libcurl's buffer.
  if (body_.size() > kMaxKeptStorage)
    curl_easy_setopt(handle(), CURLOPT_UPLOAD_BUFFERSIZE, kUsualUploadBuffer);
  large_buffer_.reset();
  if (storage_.capacity() > kMaxKeptStorage) std::string().swap(storage_);
  return std::move(result_);
}

}  // namespace webhooks::sender
