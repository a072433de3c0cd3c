#pragma once

#include <openssl/ssl.h>

#include <array>
#include <cstdint>
#include <ctime>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "sender/loop.h"

namespace webhooks::sender {

// No request starts on a connection that is older than this.
inline constexpr Micros kConnectionLifetime = 10 * kMinute;

// A session is resumed for this long, so that the last connection to resume it ends within the hour.
inline constexpr Micros kSessionLifetime = kHour - kConnectionLifetime;

// What a full handshake proved. A resumed handshake shows no certificate, so it rests on this, as do the
// tickets that it brings.
struct Proof {
  std::array<std::uint8_t, 32> fingerprint{};
  Micros at = 0;                // on the monotonic clock
  std::time_t expires = 0;      // the earliest expiry in the verified chain
  std::size_t chain_bytes = 0;  // of all the certificates that the receiver sent, which a session holds
};

struct Session {
  Owned<SSL_SESSION, SSL_SESSION_free> state;
  Proof proof;
};

// The TLS sessions that may be resumed, one for each key. libcurl's own cache would not do: it knows nothing
// of policies, keeps a session before it has checked the name, and lets renewed tickets go on for ever.
//
// Sessions are copied in and out, because OpenSSL spoils the one that a connection holds when the receiver
// hangs up without a goodbye.
class SessionCache {
 public:
  // Sizes count what was received. Parsed, certificates take a few times as much.
  static constexpr std::size_t kMaxBytes = std::size_t{8} << 20;
  static constexpr std::size_t kMaxSessionBytes = std::size_t{32} << 10;

  // When the cache is full, the sessions with the oldest proofs make room.
  void keep(const std::string& key, const SSL_SESSION* state, const Proof& proof);

  [[nodiscard]] std::optional<Session> find(const std::string& key, Micros now, std::time_t wall_clock) const;

  // Drops the key's session, and keeps no other for it until that one would have ended.
  void suspend(const std::string& key);

  // Drops every session. Those that open connections bring later are refused too, since their proofs are
  // older.
  void end_all(Micros now);

  void forget_ended(Micros now);

 private:
  using Ages = std::multimap<Micros, const std::string*>;
  struct Entry {
    Session session;  // without a state while the key is suspended
    std::size_t bytes = 0;
    Ages::iterator age;
  };
  using Entries = std::unordered_map<std::string, Entry>;

  void erase(Entries::iterator entry);
  void erase_oldest() { erase(entries_.find(*by_age_.begin()->second)); }

  Entries entries_;
  Ages by_age_;  // the keys, by the time of their proofs
  std::size_t bytes_ = 0;
  Micros ended_at_ = kLongAgo;
};

}  // namespace webhooks::sender
