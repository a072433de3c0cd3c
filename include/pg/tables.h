#pragma once

// The tables that the worker uses directly, as sql/10_tables.sql defines them.

#include <string_view>

namespace webhooks::pg {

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
