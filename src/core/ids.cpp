#include "core/ids.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/signing/crypto.h"

namespace webhooks {
namespace {

constexpr std::string_view kDigits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr std::size_t kTimeDigits = 10;
constexpr Micros kLastTime = 839'299'365'868'340'223;  // 62^10 - 1, some 26,000 years
constexpr std::size_t kWordDigits = 7;                 // over 41 bits, of each of two words
constexpr std::size_t kWordSize = 8;
constexpr std::size_t kEntropySize = 2 * kWordSize;

// Ids must be the same on a standby of either byte order.
std::uint64_t read_word(const char* bytes) {
  std::uint64_t word = 0;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < kWordSize; ++i) word = word << 8 | static_cast<unsigned char>(bytes[i]);
  return word;
}

char* write_digits(char* out, std::uint64_t value, std::size_t count) {
  for (std::size_t i = count; i-- > 0; value /= kDigits.size()) out[i] = kDigits[value % kDigits.size()];
  return out + count;
}

std::string compose(std::string_view prefix, Micros time, const char* entropy) {
  std::string id(prefix.size() + kTimeDigits + 2 * kWordDigits, '\0');
  char* next = std::copy(prefix.begin(), prefix.end(), id.data());
  next = write_digits(next, std::clamp<Micros>(time, 0, kLastTime), kTimeDigits);
  next = write_digits(next, read_word(entropy), kWordDigits);
  write_digits(next, read_word(entropy + kWordSize), kWordDigits);
  return id;
}

// OpenSSL charges mostly by the call. The postmaster makes no ids, so no child inherits unused bytes.
const char* take_entropy() {
  static std::array<char, 256 * kEntropySize> pool;
  static std::size_t left = 0;
  if (left == 0) {
    fill_random(pool);
    left = pool.size();
  }
  left -= kEntropySize;
  return &pool[left];
}

}  // namespace

std::string new_id(std::string_view prefix, Micros now) { return compose(prefix, now, take_entropy()); }

std::string delivery_id(Micros event_created_at, std::string_view tenant, std::string_view event_id,
                        std::string_view subscription_id) {
  // The lengths keep the fields apart. The time keeps a tenant from searching for a collision in advance.
  constexpr std::size_t kLengthDigits = 6;
  std::array<char, kTimeDigits + 2 * kLengthDigits> frame;
  char* next = write_digits(frame.data(), event_created_at, kTimeDigits);
  next = write_digits(next, tenant.size(), kLengthDigits);
  write_digits(next, event_id.size(), kLengthDigits);
  const Digest digest = sha256({{frame.data(), frame.size()}, tenant, event_id, subscription_id});
  return compose("dlv_", event_created_at, digest.data());
}

std::string message_id(Micros event_created_at, std::string_view tenant, std::string_view event_id) {
  // Other systems' ids have the same shape, Stripe's for one, but do not start with the time of the insert.
  const auto made_at = time_of_id("evt_", event_id);
  if (made_at && *made_at <= event_created_at && event_created_at - *made_at < kSecond)
    return std::string(event_id);
  return delivery_id(event_created_at, tenant, event_id, "").replace(0, 3, "msg");
}

std::string attempt_id(Micros event_at, std::int64_t subscription_key, Micros started_at) {
  std::array<char, 3 * kTimeDigits + 1> frame;
  char* next = write_digits(frame.data(), event_at, kTimeDigits);
  next = write_digits(next, subscription_key, kTimeDigits + 1);
  write_digits(next, started_at, kTimeDigits);
  return compose("att_", started_at, sha256({{frame.data(), frame.size()}}).data());
}

std::optional<Micros> time_of_id(std::string_view prefix, std::string_view id) {
  if (id.size() != prefix.size() + kTimeDigits + 2 * kWordDigits || !id.starts_with(prefix))
    return std::nullopt;
  Micros time = 0;
  for (const char digit : id.substr(prefix.size(), kTimeDigits)) {
    const std::size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) return std::nullopt;
    time = time * std::ssize(kDigits) + static_cast<Micros>(value);
  }
  return time;
}

std::optional<Micros> generated_at(std::string_view event_id) {
  // These are the years 2017 to 2285. Other systems' ids may have the same shape, and counters that are
  // padded with zeros would all have one time.
  const auto time = time_of_id("evt_", event_id);
  return time && *time >= Micros{1} << 49 && *time < Micros{1} << 53 ? time : std::nullopt;
}

std::string id_key(std::string_view event_id) {
  const auto time = generated_at(event_id);
  return time ? time_key(*time) : std::string(event_id);
}

// Neither text can hold a control character, so one keeps them apart.
std::int64_t id_digest(std::string_view event_id, std::string_view tenant) {
  return key_of({event_id, "\n", tenant});
}

std::string time_key(Micros time) {
  std::string key(kWordSize - 1, '\0');
  for (std::size_t i = key.size(); i-- > 0; time >>= 8) key[i] = static_cast<char>(time);
  return key;
}

std::int64_t key_of(Pieces text) { return static_cast<std::int64_t>(read_word(sha256(text).data())); }

}  // namespace webhooks
