#pragma once

#include <curl/curl.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/messages.h"
#include "sender/loop.h"
#include "sender/pin.h"
#include "sender/sockets.h"

namespace webhooks::sender {

// One request and its libcurl handle. The object is reused for other tenants' requests. That is safe because
// every start sets whatever differs between requests, and nothing in libcurl that remembers (cookies,
// authentication, TLS sessions) is turned on.
class Transfer {
 public:
  // Calls overdue when waiting for DNS, or for the end of an answered request, has taken too long.
  Transfer(event_base* loop, Sockets& sockets, Pacer& handshakes, std::function<void(Transfer&)> overdue);

  // Copies the request, but for a body that lies in large_buffer. The result will hold up to
  // excerpt_size bytes of a failed response's body.
  void load(const Request& request, std::unique_ptr<char[]> large_buffer, std::size_t excerpt_size);

  void await_dns();
  void set_pin(std::shared_ptr<Pin> pin);

  // Makes the handle ready to be run. The wait for a connection is our own delay, so it does not count
  // towards the timeout.
  void start(bool paced);

  // If the receiver had given up the connection before the request reached it, or failed on the TLS session
  // that it was offered, makes the handle ready to be run again on a new one, and returns true.
  bool restart_if_stale(CURLcode code);

  // Each ends the request.
  Result conclude(CURLcode code);
  Result fail(Cause cause);

  static Transfer& of(CURL* handle);
  [[nodiscard]] CURL* handle() const { return handle_.get(); }
  [[nodiscard]] bool is_fresh() const { return fresh_; }
  [[nodiscard]] Micros pinned_at() const { return pinned_; }
  [[nodiscard]] const std::shared_ptr<Pin>& pin() const { return pin_; }

  // Counts the requests that this object has ended, so that a late callback can tell that it now serves
  // another.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }

 private:
  struct Progress {
    std::size_t header_bytes = 0;
    std::size_t body_bytes = 0;
    bool dialled = false;
    bool refused = false;          // by an address that was dialled before the last
    bool connected = false;        // and the request is being written
    bool stale = false;            // the connection was given up before the request reached the receiver
    std::shared_ptr<Reuse> reuse;  // null on a new connection
    std::string retry_after;
    std::string date;
    std::string location;
    std::string body;                      // as much as the excerpt needs, or a token response
    std::shared_ptr<Handshake> handshake;  // null on a reused connection, and until TLS begins
    Cause own_cause;                       // why one of our callbacks stopped libcurl
  };

  void set_constant_options();
  void link_headers(char* lines, std::size_t size);
  void begin_exchange(bool reconnect);
  int open_socket(const curl_sockaddr& address);
  void end_handshake();
  bool may_write();
  bool approve_connection(const char* peer_text, int local_port);
  bool take_header(std::string_view line);
  bool take_body(std::string_view bytes);
  [[nodiscard]] std::uint32_t retry_after() const;
  bool still_uploading() const;
  [[nodiscard]] bool last_address_refused() const;
  [[nodiscard]] Cause cause_of(CURLcode code) const;
  void stop_clock();
  Result conclude_token(CURLcode code);
  Result end(Cause cause);

  Sockets& sockets_;
  Pacer& handshakes_;
  Owned<CURL, curl_easy_cleanup> handle_;
  Watcher timer_;
  std::uint64_t generation_ = 0;

  std::string storage_;  // the URL, a NUL, the header lines, and a small body
  std::unique_ptr<char[]> large_buffer_;
  std::string_view body_;
  std::vector<curl_slist> headers_;
  Micros timeout_ = 0;
  std::size_t excerpt_size_ = 0;
  bool for_token_ = false;
  bool fresh_ = false;

  std::shared_ptr<Pin> pin_;
  Address proxy_target_;
  Pacer::Ticket ticket_ = 0;
  std::vector<int> dialled_;
  Micros began_ = 0;
  Micros pinned_ = 0;
  Progress progress_;
  Result result_;
};

}  // namespace webhooks::sender
