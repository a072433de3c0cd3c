#pragma once

// The calls that the collector makes at a source, and their answers. sql/source/collecting.sql is the other
// side. Nothing that is read here has been checked, except for its shape and its amount.

#include "core/listing.h"
#include "pg/support/remote.h"

namespace webhooks::pg {

// Ids and the envelope write times from the year 2000 to the year 9999.
constexpr Micros kLastTime = 2'921'939 * kDay;

struct SourceCall {
  const char* sql;
  std::vector<std::string> parameters;
};

// `move` is empty unless the source is to be taken from another installation.
SourceCall claim_call(const std::string& installation, const std::string& move);
bool is_taken(const RemoteError& error);
bool lacks_script(const RemoteError& error);
bool lacks_rights(const RemoteError& error);

// It changes whenever there may be new rows.
struct Activity {
  std::int64_t last_seq = 0;
  std::int64_t commits = 0;
  bool operator==(const Activity&) const = default;
};

SourceCall activity_call();
Activity read_activity(const RemoteRows& rows);

// Unless `newer_than` is zero, it lists only the tenants that have a row with a greater seq.
SourceCall list_call(const Listing::Range& range, std::int64_t newer_than);
Listing::Places read_places(const RemoteRows& rows, const Listing::Range& range);

// It borrows from the answer. The texts are in the source's encoding, and the times by its clock.
struct SourceRow {
  using Text = std::optional<std::string_view>;
  std::int64_t seq;
  std::string_view tenant;
  Micros created_at;
  Text id;
  Text type;
  Text payload;  // null if it is too large
  Text version;
  Text ordering_key;
  Text subject;
  std::optional<Micros> deliver_at;
  Text channels;  // one a line
  std::int64_t size;
  Micros read_at;
};

SourceCall fetch_call(const std::string& installation, std::span<const Listing::Key> keys);
// In the order of their inserts.
std::vector<SourceRow> read_rows(const RemoteRows& rows);

// What has become of a row. Without a refusal it is stored here.
struct Receipt {
  std::string tenant;
  std::int64_t seq;
  Micros created_at;
  std::string refusal;
};

SourceCall settle_call(std::span<const Receipt> receipts);
// The seq of each row that is still there.
std::set<std::int64_t> read_unsettled(const RemoteRows& rows);

struct Survey {
  std::optional<std::int64_t> depth;  // if it was counted
  std::optional<Micros> age;          // negative if the oldest row is not due yet
  std::int64_t refused;
  std::string reason;  // of one refused row
};

SourceCall survey_call(const std::string& installation, bool counting);
Survey read_survey(const RemoteRows& rows);

}  // namespace webhooks::pg
