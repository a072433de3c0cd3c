#pragma once

// What a row must be to enter the outbox, whether a publisher or the collector brings it. Each check throws
// an Error that names the column. sql/source/outbox.sql repeats them for databases without this library.

#include "pg/store/outbox.h"

namespace webhooks::pg {

// Receives the operational events. Nobody else publishes to it.
inline constexpr std::string_view kSystemTenant = "webhooks.system";

inline constexpr std::size_t kMaxChannels = 100;  // of an event

// What holds for every row, the extension's own events included.
void check_values(const OutboxRow& row);
void check_present(const Field& field, bool null);
void check_encoding(Datum text);

// What holds for an application's new event. `table` goes into the error.
void check_own_type(std::string_view type, std::string_view table);
void check_payload_size(std::int64_t size, std::string_view table);
void check_own_tenant(std::string_view tenant);

}  // namespace webhooks::pg
