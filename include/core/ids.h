#pragma once

// Ids start with their time, so that they enter an index at its right edge.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/signing/crypto.h"
#include "core/time.h"

namespace webhooks {

// `prefix`, the time and at least 80 random bits.
std::string new_id(std::string_view prefix, Micros now);

// Follows from the event and the subscription alone, so a relay that is repeated gives the same id.
std::string delivery_id(Micros event_created_at, std::string_view tenant, std::string_view event_id,
                        std::string_view subscription_id);

// What the HTTP API calls an event, and the scheme svix signs. An id that the publisher chose is unique only
// within its tenant, and a receiver that serves two tenants would drop the second event as a repeat. So only
// a generated id is kept.
std::string message_id(Micros event_created_at, std::string_view tenant, std::string_view event_id);

// Follows from what is stored about the attempt, so it need not be stored itself.
std::string attempt_id(Micros event_at, std::int64_t subscription_key, Micros started_at);

// The time that an id with this prefix starts with.
std::optional<Micros> time_of_id(std::string_view prefix, std::string_view id);
// The same for an event's id, if the time is one at which it can have been generated.
std::optional<Micros> generated_at(std::string_view event_id);

// The index of event ids holds these two values instead of the id and the tenant. The key is time_key() of a
// generated id's time, and otherwise the id itself, so ids that rise still enter the index side by side.
std::string id_key(std::string_view event_id);
std::int64_t id_digest(std::string_view event_id, std::string_view tenant);
// Seven bytes that sort as the times do. With its header, such a value fills eight.
std::string time_key(Micros time);

// Fixed-width keys stand for texts in the large tables. They are cut from SHA-256, so that no tenant can
// choose a text that has the key of another tenant's.
std::int64_t key_of(Pieces text);
inline std::int64_t subscription_key(std::string_view id) { return key_of({id}); }

}  // namespace webhooks
