-- The library addresses the columns of outbox, _event, _queue, _history and _tenant_grant by number: see
-- include/pg/tables.h and src/pg/history.cpp.

CREATE TABLE webhooks.outbox (
    id text COLLATE "C" DEFAULT webhooks._new_id('evt_'),
    tenant text COLLATE "C" DEFAULT webhooks._default_tenant(),
    type text COLLATE "C",
    payload json,
    version text DEFAULT '1',
    ordering_key text,
    subject text COLLATE "C",
    deliver_at timestamptz,
    created_at timestamptz DEFAULT webhooks._stamp()
);
CREATE INDEX _outbox_due ON webhooks.outbox (tenant, greatest(created_at, deliver_at), created_at);

-- Checks a row and tells the worker of it. It raises by itself, as a failed CHECK or NOT NULL would log
-- the row; it is no trigger, as a trigger makes COPY insert row by row.
CREATE FUNCTION webhooks._admit(text, text, text, json, text, text, text, timestamptz, timestamptz) RETURNS boolean
    LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'webhooks_admit';
ALTER TABLE webhooks.outbox ADD CONSTRAINT valid_event CHECK (
    webhooks._admit(id, tenant, type, payload, version, ordering_key, subject, deliver_at, created_at));
COMMENT ON TABLE webhooks.outbox IS 'Insert an event here; it is sent if its transaction commits';

CREATE TABLE webhooks._event (
    at timestamptz CONSTRAINT _event_at PRIMARY KEY,  -- when it was relayed: unique, rising within a tenant
    created_at timestamptz NOT NULL,
    deliver_at timestamptz,
    matched integer,  -- deliveries made by fan-out; null for a test or cancelled event, or once history is pruned
    test boolean NOT NULL DEFAULT false,  -- or a challenge
    id text COLLATE "C" NOT NULL,
    tenant text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    version text NOT NULL,
    ordering_key text,
    subject text COLLATE "C",
    payload json  -- null once erased
);
CREATE UNIQUE INDEX _event_id ON webhooks._event (id, tenant);
CREATE INDEX _event_tenant ON webhooks._event (tenant, at);
CREATE INDEX _event_subject ON webhooks._event (subject, tenant) WHERE subject IS NOT NULL;

-- Events whose fan-out is unfinished, because it is large or switched off.
CREATE TABLE webhooks._fanout (
    tenant text COLLATE "C",
    event_at timestamptz,
    after_subscription text COLLATE "C" NOT NULL,
    CONSTRAINT _fanout_order PRIMARY KEY (tenant, event_at)
);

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

-- A payload that fits in a page is published as it is, and a larger one costs its publisher less with lz4.
DO $$
DECLARE
    store text;
BEGIN
    FOREACH store IN ARRAY '{outbox,_event}'::text[] LOOP
        EXECUTE format('ALTER TABLE webhooks.%I ALTER payload SET STORAGE MAIN, SET (toast_tuple_target = 8160)',
                       store);
        IF (SELECT 'lz4' = ANY (enumvals) FROM pg_settings s WHERE s.name = 'default_toast_compression') THEN
            EXECUTE format('ALTER TABLE webhooks.%I ALTER payload SET COMPRESSION lz4', store);
        END IF;
    END LOOP;
END
$$;

CREATE TABLE webhooks._subscription (
    id text COLLATE "C" PRIMARY KEY,
    tenant text COLLATE "C" NOT NULL,
    url text NOT NULL,
    origin text NOT NULL,
    scheme text NOT NULL,
    event_types text[] NOT NULL,
    egress_profile text,
    allowed_networks cidr[],
    description text,
    metadata jsonb,
    filter jsonb,
    header_prefix text,
    envelope boolean NOT NULL DEFAULT true,
    timeout interval NOT NULL DEFAULT '10 seconds',
    max_attempts integer NOT NULL DEFAULT 8,
    retry_base interval NOT NULL DEFAULT '5 seconds',
    retry_cap interval NOT NULL DEFAULT '1 hour',
    disable_on integer[] NOT NULL DEFAULT '{400,401,403,404,410,422}',
    rate_limit integer,
    rate_period interval NOT NULL DEFAULT '1 second',
    rate_scope text NOT NULL DEFAULT 'subscription',
    max_concurrency integer NOT NULL DEFAULT 32,
    ordered boolean NOT NULL DEFAULT false,
    headers bytea,  -- sealed
    paused_at timestamptz,
    pause_reason text,
    created_at timestamptz NOT NULL,
    -- What _health says counts only while it quotes these, so users and the worker share no row.
    unverified_at timestamptz,  -- when verification was last demanded
    resumed_at timestamptz NOT NULL,
    reset_at timestamptz NOT NULL  -- by resume, retry_now or a new URL
);
CREATE INDEX _subscription_tenant ON webhooks._subscription (tenant);
CREATE INDEX _subscription_ordered ON webhooks._subscription (id) WHERE ordered;

-- The worker's findings about a subscription. Only the worker writes it.
CREATE TABLE webhooks._health (
    subscription_id text COLLATE "C" PRIMARY KEY,
    verified_for timestamptz,  -- quotes unverified_at
    disabled_for timestamptz,  -- quotes resumed_at
    disabled_at timestamptz,
    disabled_reason text,  -- http_<status>, destination_refused or failing
    reset_at timestamptz,  -- quotes reset_at, for the columns below
    failing_since timestamptz,
    breaker_opened_at timestamptz,
    held_until timestamptz,
    held_for text,  -- breaker, retry_after or rate_limit
    fault_until timestamptz,
    fault text  -- on our side: master_key or sender
);

CREATE TABLE webhooks._key (
    subscription_id text COLLATE "C",
    key_id text COLLATE "C",
    secret bytea NOT NULL,  -- sealed
    public_key text,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,  -- null for the current key
    PRIMARY KEY (subscription_id, key_id)
);
CREATE INDEX _key_expiry ON webhooks._key (expires_at) WHERE expires_at IS NOT NULL;

-- A null takes the value of the row '*', and then the built-in default.
CREATE TABLE webhooks.tenants (
    tenant text COLLATE "C" PRIMARY KEY,
    enabled boolean,
    weight integer,
    max_concurrency integer,
    rate_limit integer,
    rate_period interval,
    max_subscriptions integer
);

CREATE TABLE webhooks.egress_profiles (
    name text PRIMARY KEY,
    networks cidr[],
    ports integer[],  -- null: webhooks.allowed_ports
    tenants text[],  -- '*' stands for all
    proxy text,  -- null: webhooks.proxy
    ca_file text,  -- besides webhooks.ca_file
    client_cert_file text,
    client_key_file text
);

-- Tenants that wait for their rate limit. Only the worker writes it.
CREATE TABLE webhooks._tenant_hold (
    tenant text COLLATE "C" PRIMARY KEY,
    held_until timestamptz NOT NULL
);

-- A tenant with a limit subscribes one transaction at a time. The row is written, not just locked, so
-- that a transaction whose snapshot would miss another's subscriptions fails to serialize.
CREATE TABLE webhooks._tenant_lock (tenant text COLLATE "C" PRIMARY KEY);

-- Requests booked against a rate limit before they leave, so that a restart cannot forget them.
CREATE TABLE webhooks._rate_booking (
    limiter text COLLATE "C" NOT NULL,
    at timestamptz NOT NULL,
    requests integer NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX _rate_booking_expiry ON webhooks._rate_booking (expires_at);

-- A row with a null tenant confines the role and grants nothing.
CREATE TABLE webhooks._tenant_grant (
    role webhooks._role NOT NULL,
    tenant text COLLATE "C"
);
CREATE UNIQUE INDEX _tenant_grant_role ON webhooks._tenant_grant (role, tenant) NULLS NOT DISTINCT WHERE role <> 0;

-- A control without a row is on.
CREATE TABLE webhooks._control (
    name text PRIMARY KEY,
    enabled boolean NOT NULL,
    reason text,
    changed_at timestamptz NOT NULL,
    changed_by text NOT NULL
);

CREATE TABLE webhooks._audit (
    at timestamptz NOT NULL,
    role text NOT NULL,
    session_role text NOT NULL,
    actor text,
    action text NOT NULL,
    tenant text COLLATE "C",  -- null for a global act
    subscription_id text COLLATE "C",
    reason text,
    detail jsonb
);
CREATE INDEX _audit_at ON webhooks._audit (at);
CREATE INDEX _audit_subscription ON webhooks._audit (subscription_id, at);

-- Counts, by hour for each tenant, and by minute and in total (start -infinity) for the database (tenant '').
CREATE TABLE webhooks._stat (
    span text COLLATE "C",  -- minute, hour or total
    start timestamptz,
    tenant text COLLATE "C",
    name text COLLATE "C",
    value bigint NOT NULL,
    PRIMARY KEY (span, start, tenant, name)
);

-- Events dropped as repeats, written with the relay so that reconcile is exact.
CREATE TABLE webhooks._repeat (
    at timestamptz NOT NULL,
    tenant text COLLATE "C" NOT NULL,
    events integer NOT NULL
);
CREATE INDEX _repeat_at ON webhooks._repeat (at);

-- Operational events that wait for their turn, folded by type and subscription. Only the worker writes it.
CREATE TABLE webhooks._notice (
    subscription_id text COLLATE "C",
    type text COLLATE "C",
    occurrences bigint NOT NULL,  -- since it was last published
    noted_at timestamptz NOT NULL,
    quiet_until timestamptz NOT NULL,
    detail jsonb NOT NULL,  -- of the latest occurrence
    PRIMARY KEY (subscription_id, type)
);
CREATE INDEX _notice_turn ON webhooks._notice (quiet_until);

-- What the worker must read again. It deletes the rows as it does.
CREATE TABLE webhooks._change (
    kind text NOT NULL,  -- subscription, tenants, profiles, controls or activation
    subscription_id text COLLATE "C"
);

-- Where the data may be sent from. It is dumped, so a copy finds a stamp that is not its own.
-- Concurrent first calls of subscribe each write a row, so that neither waits for the other.
CREATE TABLE webhooks._activation (
    identity text,
    activated_at timestamptz,
    PRIMARY KEY (identity, activated_at)
);

-- Not dumped: rows older than this came from a dump, even if its stamp has not been restored yet.
CREATE TABLE webhooks._installation (
    identity text PRIMARY KEY,
    installed_at timestamptz NOT NULL
);
INSERT INTO webhooks._installation VALUES (webhooks._identity(), webhooks._stamp());
