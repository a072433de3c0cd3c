#include "pg/store/history.h"

#include <netinet/in.h>

#include "core/excerpt.h"
#include "core/ids.h"
#include "pg/store/table.h"
#include "pg/support/settings.h"

namespace webhooks::pg {

namespace {

constexpr Layout::Column kHistoryColumns[] = {{"event_at", TIMESTAMPTZOID}, {"subscription_key", INT8OID},
                                              {"at", TIMESTAMPTZOID},       {"context_key", INT8OID},
                                              {"duration_us", INT4OID},     {"attempts", INT4OID},
                                              {"status", INT2OID},          {"probe", BOOLOID},
                                              {"was_dead", BOOLOID},        {"state", TEXTOID},
                                              {"error", TEXTOID},           {"detail", TEXTOID},
                                              {"location", TEXTOID},        {"response", TEXTOID},
                                              {"attempt_id", TEXTOID}};
constexpr Layout kHistory{"_history", kHistoryColumns};

constexpr Layout::Column kContextColumns[] = {{"key", INT8OID},          {"subscription_key", INT8OID},
                                              {"day", TIMESTAMPTZOID},   {"key_ids", TEXTOID},
                                              {"remote_ip", INETOID},    {"tls_version", TEXTOID},
                                              {"cert_sha256", BYTEAOID}, {"egress_profile", TEXTOID}};
constexpr Layout kContexts{"_attempt_context", kContextColumns};
constexpr IndexLayout kContextsByKey{"_attempt_context_pkey", 1, {0}};

Value text_or_null(std::string_view value) { return value.empty() ? kNull : to_value(value); }

template <class T>
std::string_view bytes_in(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
std::string_view bytes_in(const std::optional<T>& value) {
  return value ? bytes_in(*value) : "";
}

Value inet_value(const std::array<std::uint8_t, 16>& bytes) {
  in6_addr address{};
  std::memcpy(&address, bytes.data(), bytes.size());
  const bool mapped = IN6_IS_ADDR_V4MAPPED(&address);
  inet_struct value{};
  value.family = mapped ? PGSQL_AF_INET : PGSQL_AF_INET6;
  const std::size_t size = mapped ? 4 : bytes.size();
  value.bits = size * 8;
  std::memcpy(value.ipaddr, bytes.end() - size, size);
  return to_value(std::string_view(reinterpret_cast<char*>(&value), offsetof(inet_struct, ipaddr) + size));
}

Value response_value(std::string_view response) {
  if (response.empty()) return kNull;
  // The sender is not trusted to have kept to the setting.
  return text_or_null(from_utf8(excerpt(response, settings.response_excerpt_size)));
}

}  // namespace

History::History(Transaction& transaction)
    : rows_(transaction.table(kHistory)), contexts_(transaction.table(kContexts)) {}

std::int64_t History::store_context(const Attempt& attempt) {
  const Result& result = attempt.result;
  const std::int64_t subscription = attempt.subscription().key;
  const Micros day = attempt.delivery().event_at / kDay * kDay;
  // Key ids and profile names hold no space, so a space keeps them apart.
  const std::int64_t key =
      key_of({bytes_in(subscription), bytes_in(day), bytes_in(result.tls_minor), attempt.key_ids, " ",
              attempt.profile, " ", bytes_in(result.remote_ip), bytes_in(result.cert_sha256)});
  // Only the worker writes and purges these rows, so nothing can come between the look and the insert. Its
  // snapshot does not show a row that it has only just written.
  if (stored_contexts_.insert(key).second &&
      !contexts_.has_even_uncommitted(kContextsByKey, {to_value(key)})) {
    contexts_.insert(
        {to_value(key), to_value(subscription), to_value(day), text_or_null(attempt.key_ids),
         result.remote_ip ? inet_value(*result.remote_ip) : kNull,
         result.tls_minor == 0 ? kNull : text_or_null("TLSv1." + std::to_string(result.tls_minor)),
         text_or_null(bytes_in(result.cert_sha256)), text_or_null(attempt.profile)});
    contexts_.flush([] {});
  }
  return key;
}

void History::insert(const Attempt& attempt, bool ends_delivery) {
  const Result& result = attempt.result;
  const Outcome outcome = attempt.decision.outcome;
  const bool failed = outcome != Outcome::kSucceeded;  // succeed_on may accept any status
  rows_.insert({to_value(attempt.delivery().event_at), to_value(attempt.subscription().key),
                to_value(attempt.started_at), attempt.sent ? to_value(store_context(attempt)) : kNull,
                attempt.sent ? to_value(static_cast<std::int32_t>(result.duration_us)) : kNull,
                to_value(attempt.delivery().attempts + (uses_attempt(outcome) ? 1 : 0)),
                result.status == 0 ? kNull : to_value(static_cast<std::int16_t>(result.status)),
                to_value(outcome == Outcome::kProbeFailed || outcome == Outcome::kTokenRefused),
                to_value(false), text_or_null(ends_delivery ? attempt.final_state() : ""),
                text_or_null(attempt.error()), text_or_null(attempt.detail()),
                text_or_null(failed ? result.location : ""),
                // A response may repeat the payload. If the queue row was already gone, erase() may have
                // removed it, so the response is not kept.
                failed && ends_delivery ? response_value(result.response) : kNull, kNull});
}

}  // namespace webhooks::pg
