-- What the library gives the rest of the SQL.

-- Raises an error that leaves the statement and its context, which may hold secrets, out of the server log. The
-- message is for whoever supplied the value, and the hint for the administrator. The last word of `at_fault` is the
-- argument or column, and goes into the error's column field. A trigger that checks a table's rows names that table
-- with SET webhooks_error.table_name.
CREATE FUNCTION webhooks._fail(sqlstate text, message text, hint text, at_fault text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_fail';

-- These two differ on every call. They are declared stable because a volatile default makes COPY
-- insert row by row.
CREATE OR REPLACE FUNCTION webhooks._new_id(prefix text) RETURNS text
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_new_id';
-- The time, but unique and rising across the cluster.
CREATE OR REPLACE FUNCTION webhooks._stamp() RETURNS timestamptz
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_stamp';

-- The same, for a column whose default must not count as the row's created_at.
CREATE FUNCTION webhooks._relay_stamp() RETURNS timestamptz
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_relay_stamp';

-- statement_timestamp() on the clock of stamps and of the worker, which never goes back.
CREATE FUNCTION webhooks._now() RETURNS timestamptz LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_now';

CREATE FUNCTION webhooks._subscription_key(subscription_id text) RETURNS bigint
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_subscription_key';

CREATE FUNCTION webhooks._attempt_id(event_at timestamptz, subscription_key bigint, started_at timestamptz)
    RETURNS text LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_attempt_id';

-- Whether the event's id was generated just before its created_at.
CREATE FUNCTION webhooks._id_tells_time(event_id text, created_at timestamptz) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_id_tells_time';

-- What the index of event ids holds. The key is the time of a generated id, and otherwise the id itself.
CREATE FUNCTION webhooks._id_key(event_id text) RETURNS bytea
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_id_key';
CREATE FUNCTION webhooks._id_keys(event_ids text[]) RETURNS bytea[]
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_id_keys';
CREATE FUNCTION webhooks._id_digest(event_id text, tenant text) RETURNS bigint
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_id_digest';

-- The created_at of this delivery's event, and the keys of the event ids that tell that time. Null for a malformed id.
CREATE FUNCTION webhooks._event_clues(delivery_id text, OUT created_at timestamptz, OUT low_key bytea, OUT high_key bytea)
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_event_clues';

CREATE FUNCTION webhooks._delivery_id(event_created_at timestamptz, tenant text, event_id text,
                                      subscription_id text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_delivery_id';

CREATE FUNCTION webhooks._micros(period interval) RETURNS bigint LANGUAGE sql IMMUTABLE
    RETURN (date_part('epoch', period) * 1e6)::bigint;

-- The microseconds to wait after that many failed attempts, without jitter.
CREATE FUNCTION webhooks._backoff(base bigint, cap bigint, attempts integer) RETURNS bigint
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_backoff';

-- The upper bounds, in milliseconds, by which the worker counts latencies.
CREATE FUNCTION webhooks._latency_buckets() RETURNS integer[]
    LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'webhooks_latency_buckets';

CREATE OR REPLACE FUNCTION webhooks._default_tenant() RETURNS text
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_default_tenant';

-- Raises unless the value has 1 to 255 bytes and no control character. Null passes.
CREATE FUNCTION webhooks._check_text(name text, value text) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_check_text';

-- Raises unless a publisher could insert this type and payload.
CREATE FUNCTION webhooks._check_event(type text, payload json) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_check_event';

-- Raises unless this is an exact type, a prefix such as invoice.*, or *.
CREATE FUNCTION webhooks._check_pattern(pattern text, at_fault text DEFAULT 'event_types') RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_check_pattern';

CREATE FUNCTION webhooks._type_matches(event_types text[], type text) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_type_matches';

-- The rule for who gets an event, as fan-out applies it. Null if the subscription gets it; otherwise other_type,
-- other_channel, subscribed_later, filtered or untestable. A null gets_from, filter or channels leaves that part of
-- the rule out.
CREATE FUNCTION webhooks._why_not_for(event_types text[], gets_from timestamptz, filter jsonb, type text,
                                      due timestamptz, payload json, channels text[] DEFAULT NULL,
                                      event_channels text[] DEFAULT NULL) RETURNS text
    LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'webhooks_why_not_for';

-- Makes the worker read _change once this transaction commits, before it signs anything else.
CREATE FUNCTION webhooks._signal() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_signal';

-- Names this cluster, database and installation of the extension.
CREATE FUNCTION webhooks._identity() RETURNS text LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_identity';

-- This database's worker, from shared memory. Always one row; all but library_version and state are
-- null without a worker. `problem` says why nothing is sent.
CREATE FUNCTION webhooks._worker(
    OUT library_version text, OUT state text, OUT problem text, OUT pid integer, OUT started_at timestamptz,
    OUT heartbeat_at timestamptz, OUT in_flight integer, OUT bytes_in_memory bigint,
    OUT sender_pids integer[], OUT sender_restarts integer, OUT confinement text, OUT sender_problem text,
    OUT keyring_problem text, OUT cleanup_problem text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_worker';

-- Whether webhooks.max_rate has just made the worker delay something.
CREATE FUNCTION webhooks._at_max_rate() RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_at_max_rate';

-- Checks a row and tells the worker of it. It raises by itself, as a failed CHECK or NOT NULL would log
-- the row; it is no trigger, as a trigger makes COPY insert row by row.
CREATE FUNCTION webhooks._admit(text, text, text, json, text, text, text, timestamptz, timestamptz, timestamptz, text[],
                                timestamptz)
    RETURNS boolean LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_admit';
