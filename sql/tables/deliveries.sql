-- What is owed to each subscription, and what has been tried.
--
-- A delivery is named by its event's `at` and its subscription's key. Its public id is not stored, as it follows from
-- the event and the subscription. A delivery either has a row in _queue, or exactly one row with a state in _history.

-- The id behind each subscription key. A row stays for as long as the subscription or any of its history does.
CREATE TABLE webhooks._subscription_name (
    key bigint PRIMARY KEY,  -- _subscription_key(id)
    id text COLLATE "C" NOT NULL UNIQUE,
    unsubscribed_at timestamptz
);

-- Every delivery that is still owed: pending ones and unresolved dead letters. The table turns over completely, so
-- its vacuum must not wait for a share of rows or fall behind.
CREATE TABLE webhooks._queue (
    event_at timestamptz NOT NULL,
    subscription_key bigint NOT NULL,
    due timestamptz NOT NULL,  -- of a dead letter: when it died
    lane "char" NOT NULL,  -- f first attempt, r retry, p replay, t test, d dead
    limited boolean NOT NULL DEFAULT false,  -- `due` was set by a rate limit on its event type
    spent smallint NOT NULL DEFAULT 0,  -- the attempts that count towards max_attempts; a replay resets it
    attempts integer NOT NULL DEFAULT 0,
    order_key bigint,  -- a hash of ordering_key; null when it blocks nothing: scheduled, replayed or dead
    replayed_at timestamptz,  -- tells the result of a request sent before a replay from one sent after it
    last_status smallint,
    last_error text,
    last_detail text
) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 10000,
        autovacuum_vacuum_cost_limit = 2000);

-- A row is an attempt, the end of a delivery, or both: the usual delivery costs one row.
CREATE TABLE webhooks._history (
    event_at timestamptz NOT NULL,
    subscription_key bigint NOT NULL,
    at timestamptz NOT NULL,  -- when the attempt started, or the delivery ended without one
    context_key bigint,
    duration_us integer,  -- null unless the row is an attempt
    attempts integer NOT NULL,  -- used so far, this one included
    status smallint,
    probe boolean NOT NULL DEFAULT false,  -- it used no attempt: a failed breaker probe, or a token's first 401
    was_dead boolean NOT NULL DEFAULT false,  -- resolves a dead letter, so dead_letter_retention applies
    state text COLLATE "C",  -- succeeded, discarded or, for a test, dead; null while the delivery goes on
    error text,
    detail text,
    location text,
    response text,
    attempt_id text COLLATE "C"  -- only for the random ids of version 0.1.0; otherwise _attempt_id gives it
);

-- What repeats from attempt to attempt, stored once for each subscription and day.
CREATE TABLE webhooks._attempt_context (
    key bigint PRIMARY KEY,  -- a hash of the other columns
    subscription_key bigint NOT NULL,
    day timestamptz NOT NULL,  -- the midnight, in UTC, before the attempts' event_at
    key_ids text,  -- comma-separated
    remote_ip inet,
    tls_version text,
    cert_sha256 bytea,
    egress_profile text
);
