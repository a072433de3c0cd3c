#pragma once

// All the SQL that the server sends. The functions are in sql/server.

namespace webhooks::server::sql {

inline constexpr const char* kBegin = "BEGIN ISOLATION LEVEL READ COMMITTED";
inline constexpr const char* kSetUp =
    "SELECT webhooks._hide_parameters(), set_config('statement_timeout', $1, true)";
inline constexpr const char* kCommit = "COMMIT";

inline constexpr const char* kIdentify = "SELECT * FROM webhooks._identify($1)";
inline constexpr const char* kServe =
    "SELECT status::text, content_type, body, fault FROM webhooks._serve($1, $2, $3, $4, $5, $6, $7, $8)";
inline constexpr const char* kServeMessages =
    "SELECT unnest(webhooks._serve_messages($1, $2, $3, $4, $5, $6))";
inline constexpr const char* kNoteQueueAge = "SELECT webhooks._note_queue_age()";

}  // namespace webhooks::server::sql
