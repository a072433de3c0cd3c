#include "pg/store/history.h"

#include <netinet/in.h>

namespace webhooks::pg {

namespace {

constexpr Value kNull{InvalidOid, 0, true};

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

}  // namespace

void insert_history(Table& history, const Attempt& attempt, int attempts, std::string_view state) {
  const Delivery& delivery = attempt.dispatch.delivery;
  const Result& result = attempt.result;
  const auto text = [](std::string_view value) { return value.empty() ? kNull : to_value(value); };
  const auto& digest = result.cert_sha256;
  const std::array tls{'T', 'L', 'S', 'v', '1', '.', static_cast<char>('0' + result.tls_minor)};
  history.insert({to_value(delivery.event_at), to_value(attempt.started_at),
                  attempt.id.empty() ? kNull : to_value(static_cast<std::int32_t>(result.duration_us)),
                  to_value(attempts),
                  result.status == 0 ? kNull : to_value(static_cast<std::int16_t>(result.status)),
                  to_value(attempt.judgement.fate == Fate::kProbeFailed), to_value(false), text(state),
                  text(delivery.id), text(attempt.subscription().id), text(attempt.id), text(attempt.key_ids),
                  text(attempt.judgement.fate == Fate::kErased ? "erased" : attempt.error()),
                  result.remote_ip ? inet_value(*result.remote_ip) : kNull,
                  result.tls_minor == 0 ? kNull : text({tls.data(), tls.size()}),
                  digest ? text({reinterpret_cast<const char*>(digest->data()), digest->size()}) : kNull,
                  text(attempt.profile)});
}

}  // namespace webhooks::pg
