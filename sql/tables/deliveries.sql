-- What is owed to each subscription, and what has been tried.

-- Every delivery that is still owed: pending ones and unresolved dead letters.
CREATE TABLE webhooks._queue (
    event_at timestamptz NOT NULL,
    due timestamptz NOT NULL,  -- of a dead letter: when it died
    lane "char" NOT NULL,  -- f first attempt, r retry, p replay, t test, d dead
    limited boolean NOT NULL DEFAULT false,  -- `due` was set by a rate limit on its event type
    spent smallint NOT NULL DEFAULT 0,  -- of the retry budget, which a replay renews
    attempts integer NOT NULL DEFAULT 0,
    subscription_id text COLLATE "C" NOT NULL,
    id text COLLATE "C" CONSTRAINT _queue_id PRIMARY KEY,
    order_key bigint,  -- a hash of ordering_key; null when it blocks nothing: scheduled, replayed or dead
    replayed_at timestamptz,  -- tells a result of an earlier round from one of this round
    last_status smallint,
    last_error text
);
CREATE INDEX _queue_event ON webhooks._queue (event_at);
CREATE INDEX _queue_subscription ON webhooks._queue (subscription_id, event_at);
CREATE INDEX _queue_due ON webhooks._queue (subscription_id, lane, due, event_at) WHERE lane > 'f';
CREATE INDEX _queue_dead ON webhooks._queue (event_at) WHERE lane = 'd';
CREATE INDEX _queue_order ON webhooks._queue (subscription_id, order_key, event_at) WHERE order_key IS NOT NULL;

-- A row is an attempt, the end of a delivery, or both: the usual delivery costs one row.
-- A delivery is either in _queue or has one row here with a state.
CREATE TABLE webhooks._history (
    event_at timestamptz NOT NULL,
    at timestamptz NOT NULL,  -- when the attempt started, or the delivery ended without one
    duration_us integer,
    attempts integer NOT NULL,  -- used so far, this one included
    status smallint,
    probe boolean NOT NULL DEFAULT false,  -- a failed breaker probe, which uses no attempt
    was_dead boolean NOT NULL DEFAULT false,  -- resolves a dead letter, so dead_letter_retention applies
    state text COLLATE "C" CHECK (state IN ('succeeded', 'discarded', 'dead')),  -- only a test ends dead here
    delivery_id text COLLATE "C" NOT NULL,
    subscription_id text COLLATE "C" NOT NULL,
    attempt_id text COLLATE "C",
    key_ids text,  -- comma-separated
    error text,
    remote_ip inet,
    tls_version text,
    cert_sha256 bytea,
    egress_profile text
);
CREATE INDEX _history_delivery ON webhooks._history (delivery_id);
CREATE INDEX _history_event ON webhooks._history (event_at);
CREATE INDEX _history_subscription ON webhooks._history (subscription_id, event_at);
CREATE INDEX _history_attempt ON webhooks._history (at) WHERE attempt_id IS NOT NULL;
CREATE INDEX _history_dead ON webhooks._history (event_at) WHERE state = 'dead';
CREATE INDEX _history_resolved ON webhooks._history (at) WHERE was_dead;

-- The queues turn over completely, so their vacuum must not wait for a share of rows or fall behind.
ALTER TABLE webhooks.outbox SET (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 10000,
                                 autovacuum_vacuum_cost_limit = 2000);
ALTER TABLE webhooks._queue SET (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 10000,
                                 autovacuum_vacuum_cost_limit = 2000);

-- These keys seldom repeat, so looking for repeats before each page split would be wasted.
ALTER INDEX webhooks._outbox_due SET (deduplicate_items = off);
ALTER INDEX webhooks._event_tenant SET (deduplicate_items = off);
ALTER INDEX webhooks._queue_subscription SET (deduplicate_items = off);
ALTER INDEX webhooks._history_delivery SET (deduplicate_items = off);
ALTER INDEX webhooks._history_subscription SET (deduplicate_items = off);
