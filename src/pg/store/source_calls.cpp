#include "pg/store/source_calls.h"

#include "pg/support/settings.h"

namespace webhooks::pg {

namespace {

constexpr std::size_t kLongestTenant = 8192;  // more than an index entry holds
constexpr std::int64_t kLargestCount = std::int64_t{1} << 40;

void require(bool condition) {
  if (!condition) throw RemoteError(RemoteError::Kind::kAnswer, "the answer is not what was asked for");
}

template <class T>
T present(const std::optional<T>& value) {
  require(value.has_value());
  return value.value_or(T{});
}

template <class Row, class Field>
std::string array_of(Oid type, std::span<const Row> rows, Field Row::*field) {
  std::vector<std::string> elements;
  for (const Row& row : rows) {
    if constexpr (std::is_integral_v<Field>) {
      elements.push_back(binary_integer(row.*field));
    } else {
      elements.push_back(row.*field);
    }
  }
  return binary_array(type, elements);
}

}  // namespace

SourceCall claim_call(const std::string& installation, const std::string& move) {
  return {"SELECT webhooks._claim($1, $2)", {installation, move}};
}

bool is_taken(const RemoteError& error) { return error.sqlstate == "55006"; }

bool lacks_rights(const RemoteError& error) {
  return error.sqlstate == "42501" && std::string_view(error.what()).find("_claim") != std::string_view::npos;
}

bool lacks_script(const RemoteError& error) {
  return error.sqlstate == "3F000" || error.sqlstate == "42883" || error.sqlstate == "42P01";
}

SourceCall activity_call() { return {"SELECT * FROM webhooks._activity()", {}}; }

Activity read_activity(const RemoteRows& rows) {
  return {present(rows.number(0, 0)), present(rows.number(0, 1))};
}

SourceCall list_call(const Listing::Range& range, std::int64_t newer_than) {
  return {"SELECT * FROM webhooks._list($1, $2, $3, $4, $5)",
          {range.low, range.high, binary_integer(range.most_rows), binary_integer(Listing::kMostTenants),
           binary_integer(newer_than)}};
}

Listing::Places read_places(const RemoteRows& rows, const Listing::Range& range) {
  constexpr std::size_t kPlaceSize = 12;
  Listing::Places found;
  std::int64_t count = 0;
  require(rows.size() <= Listing::kMostTenants);
  for (int row = 0; row < rows.size(); ++row) {
    const std::string_view tenant = present(rows.text(row, 0));
    std::string_view bytes = present(rows.text(row, 1));
    require(tenant.size() <= kLongestTenant && tenant >= range.low && bytes.size() % kPlaceSize == 0);
    auto& places = found[std::string(tenant)];
    for (; !bytes.empty(); bytes.remove_prefix(kPlaceSize)) {
      require(++count <= range.most_rows);
      places.push_back({read_integer(bytes.substr(0, 8)), read_integer(bytes.substr(8, 4))});
    }
  }
  return found;
}

SourceCall fetch_call(const std::string& installation, std::span<const Listing::Key> keys) {
  return {"SELECT * FROM webhooks._fetch($1, $2, $3, $4)",
          {installation, array_of(TEXTOID, keys, &Listing::Key::tenant),
           array_of(INT8OID, keys, &Listing::Key::seq), binary_integer(settings.max_payload_size)}};
}

std::vector<SourceRow> read_rows(const RemoteRows& rows) {
  require(rows.size() <= Listing::kBatchRows);
  std::vector<SourceRow> found;
  found.reserve(rows.size());
  for (int n = 0; n < rows.size(); ++n) {
    found.push_back({present(rows.number(n, 0)), present(rows.text(n, 1)), present(rows.number(n, 2)),
                     rows.text(n, 3), rows.text(n, 4), rows.text(n, 5), rows.text(n, 6), rows.text(n, 7),
                     rows.text(n, 8), rows.number(n, 9), rows.text(n, 10), rows.number(n, 11).value_or(0),
                     present(rows.number(n, 12))});
    const SourceRow& row = found.back();
    require(row.tenant.size() <= kLongestTenant && row.read_at >= 0 && row.read_at <= kLastTime);
  }
  std::ranges::sort(found, {}, &SourceRow::seq);
  return found;
}

SourceCall settle_call(std::span<const Receipt> receipts) {
  return {"SELECT * FROM webhooks._settle($1, $2, $3, $4)",
          {array_of(TEXTOID, receipts, &Receipt::tenant), array_of(INT8OID, receipts, &Receipt::seq),
           array_of(TIMESTAMPTZOID, receipts, &Receipt::created_at),
           array_of(TEXTOID, receipts, &Receipt::refusal)}};
}

std::set<std::int64_t> read_unsettled(const RemoteRows& rows) {
  require(rows.size() <= 2 * Listing::kBatchRows);
  std::set<std::int64_t> seqs;
  for (int row = 0; row < rows.size(); ++row) seqs.insert(present(rows.number(row, 0)));
  return seqs;
}

SourceCall survey_call(const std::string& installation, bool counting) {
  return {"SELECT * FROM webhooks._survey($1, $2)", {installation, binary_integer(counting ? 1 : 0, 1)}};
}

Survey read_survey(const RemoteRows& rows) {
  const auto count = [&](int column) {
    return std::clamp<std::int64_t>(present(rows.number(0, column)), 0, kLargestCount);
  };
  constexpr Micros kCentury = 36525 * kDay;
  const auto age = rows.number(0, 1);
  return {rows.number(0, 0) ? std::optional(count(0)) : std::nullopt,
          age ? std::optional(std::clamp(*age, -kCentury, kCentury)) : std::nullopt, count(2),
          std::string(rows.text(0, 3).value_or("").substr(0, 1000))};
}

}  // namespace webhooks::pg
