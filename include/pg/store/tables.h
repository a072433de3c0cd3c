#pragma once

// The tables that the library uses directly, as sql/10_tables.sql defines them.

#include "pg/support/postgres.h"

namespace webhooks::pg {

// A table or an index of the extension. It raises the server's kind of error.
Oid relation_named(const char* name);

namespace outbox {
enum Column { kId = 1, kTenant, kType, kPayload, kVersion, kOrderingKey, kSubject, kDeliverAt, kCreatedAt };
inline constexpr const char* kTable = "outbox";
inline constexpr const char* kByDue = "_outbox_due";  // tenant, due, created_at
}  // namespace outbox

namespace event {
enum Column {
  kAt = 1,
  kCreatedAt,
  kDeliverAt,
  kMatched,
  kTest,
  kId,
  kTenant,
  kType,
  kVersion,
  kOrderingKey,
  kSubject,
  kPayload
};
inline constexpr const char* kTable = "_event";
inline constexpr const char* kByAt = "_event_at";
inline constexpr const char* kById = "_event_id";  // id, tenant
}  // namespace event

namespace queue {
enum Column {
  kEventAt = 1,
  kDue,
  kLane,
  kLimited,
  kSpent,
  kAttempts,
  kSubscriptionId,
  kId,
  kOrderKey,
  kReplayedAt,
  kLastStatus,
  kLastError
};
// The columns up to kSubscriptionId. None is ever null, so they lie in a tuple as they do here.
struct Head {
  TimestampTz event_at;
  TimestampTz due;
  char lane;
  bool limited;
  int16 spent;
  int32 attempts;
  varlena subscription_id;
};
inline constexpr const char* kTable = "_queue";
inline constexpr const char* kById = "_queue_id";
inline constexpr const char* kBySubscription = "_queue_subscription";  // subscription_id, event_at
inline constexpr const char* kByDue = "_queue_due";                    // subscription_id, lane, due, event_at
inline constexpr const char* kByOrder = "_queue_order";                // subscription_id, order_key, event_at
inline constexpr std::string_view kLaneCodes = "frpt";                 // by Lane
inline constexpr char kDead = 'd';
}  // namespace queue

namespace history {
inline constexpr const char* kTable = "_history";
}  // namespace history

}  // namespace webhooks::pg
