-- What administrators set, and the record of what they did.

-- A null takes the value of the row '*', and then the built-in default.
CREATE TABLE webhooks.tenants (
    tenant text COLLATE "C" PRIMARY KEY,
    enabled boolean,
    weight integer,
    max_concurrency integer,
    rate_limit integer,
    rate_period interval,
    max_subscriptions integer,
    policy text
);

CREATE TABLE webhooks.egress_profiles (
    name text PRIMARY KEY,
    networks cidr[],
    ports integer[],  -- null: webhooks.allowed_ports
    tenants text[],  -- '*' stands for all
    proxy text,  -- null: webhooks.proxy
    ca_file text,  -- besides webhooks.ca_file
    client_cert_file text,
    client_key_file text,
    allow_http boolean NOT NULL DEFAULT false  -- to internal addresses among `networks`
);

-- A tenant with a limit subscribes one transaction at a time. The row is written, not just locked, so
-- that a transaction whose snapshot would miss another's subscriptions fails to serialize.
CREATE TABLE webhooks._tenant_lock (tenant text COLLATE "C" PRIMARY KEY);

-- A control without a row is on.
CREATE TABLE webhooks._control (
    name text PRIMARY KEY,
    enabled boolean NOT NULL,
    reason text,
    changed_at timestamptz NOT NULL,
    changed_by text NOT NULL
);

CREATE TABLE webhooks._audit (
    at timestamptz PRIMARY KEY,  -- a _stamp(), and so unique
    role text NOT NULL,
    session_role text NOT NULL,
    actor text,
    action text NOT NULL,
    tenant text COLLATE "C",  -- null for a global act
    subscription_id text COLLATE "C",
    reason text,
    detail jsonb
);
CREATE INDEX _audit_subscription ON webhooks._audit (subscription_id, at);
