-- Subscriptions, their keys, and what the worker has found out about them.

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
    timeout interval NOT NULL,
    max_attempts integer NOT NULL,
    retry_base interval NOT NULL,
    retry_cap interval NOT NULL,
    disable_on integer[] NOT NULL,
    rate_limit integer,
    rate_period interval NOT NULL DEFAULT '1 second',
    rate_scope text NOT NULL DEFAULT 'subscription',
    max_concurrency integer NOT NULL DEFAULT 32,
    ordered boolean NOT NULL DEFAULT false,
    headers bytea,  -- sealed
    paused_at timestamptz,
    pause_reason text,
    created_at timestamptz NOT NULL,
    -- The worker copies these times into _health with each finding. A user's action sets a new time, which voids
    -- older findings without touching the worker's row.
    unverified_at timestamptz,  -- when verification was last demanded
    resumed_at timestamptz NOT NULL,
    reset_at timestamptz NOT NULL,  -- by resume, retry_now or a new URL
    -- These three, and timeout to disable_on, hold the values in force; see rules/policies.sql.
    policy text NOT NULL,
    retry_on text[] NOT NULL,
    succeed_on text[] NOT NULL,
    overrides text[] NOT NULL DEFAULT '{}',  -- those of them that were set on this subscription
    template json,
    content_type text NOT NULL DEFAULT 'application/json',
    channels text[],
    oauth bytea  -- the sealed token URL and client credentials
);
CREATE INDEX _subscription_tenant ON webhooks._subscription (tenant);
CREATE INDEX _subscription_ordered ON webhooks._subscription (id) WHERE ordered;

-- The worker's findings about a subscription. Only the worker writes it.
CREATE TABLE webhooks._health (
    subscription_id text COLLATE "C" PRIMARY KEY,
    verified_for timestamptz,  -- the unverified_at that a challenge has settled
    disabled_for timestamptz,  -- the subscription's resumed_at when it was disabled
    disabled_at timestamptz,
    disabled_reason text,  -- http_<status>, destination_refused or failing
    reset_at timestamptz,  -- the columns below apply only while the subscription's reset_at equals this
    failing_since timestamptz,
    breaker_opened_at timestamptz,
    held_until timestamptz,
    held_for text,  -- breaker, retry_after or rate_limit
    fault_until timestamptz,
    fault text,  -- on our side: master_key or sender
    gets_all_for timestamptz  -- a created_at that was found in the future, because the clock had gone back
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

CREATE TYPE webhooks.new_key AS (key_id text, secret text);
COMMENT ON TYPE webhooks.new_key IS 'What rotate returns';

CREATE TYPE webhooks.new_subscription AS (id text, key_id text, secret text);
COMMENT ON TYPE webhooks.new_subscription IS 'What subscribe returns';
