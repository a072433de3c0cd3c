-- What the HTTP server keeps. Without the server these tables stay empty, and nothing that publishes or sends reads
-- them.

CREATE TABLE webhooks._token (
    hash bytea PRIMARY KEY,  -- SHA-256
    name text COLLATE "C" NOT NULL UNIQUE,
    tenant text COLLATE "C",  -- null for all
    read_only boolean NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    -- These three belong to the tokens of portal links.
    issued_by text COLLATE "C",
    session_id text,
    feature_flags text[]
);
CREATE INDEX _token_tenant ON webhooks._token (tenant);
CREATE INDEX _token_expiry ON webhooks._token (expires_at) WHERE issued_by IS NOT NULL;
CREATE INDEX _token_issuer ON webhooks._token (issued_by) WHERE issued_by IS NOT NULL;

-- What Svix's API knows of a tenant. A tenant without a row is an application all the same.
CREATE TABLE webhooks._application (
    tenant text COLLATE "C" PRIMARY KEY,
    id text COLLATE "C" NOT NULL UNIQUE,
    uid text COLLATE "C" UNIQUE,
    name text NOT NULL,
    metadata jsonb NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    deleted_at timestamptz  -- The row stays, or the tenant's remaining history would make it an application again.
);

ALTER TABLE webhooks._subscription ADD COLUMN uid text COLLATE "C";
CREATE UNIQUE INDEX _subscription_uid ON webhooks._subscription (uid, tenant) WHERE uid IS NOT NULL;

-- For pages of endpoints and of the audit log, and for an endpoint's updatedAt. Only changes write these tables.
CREATE INDEX _subscription_by_age ON webhooks._subscription (tenant, created_at);
CREATE INDEX _subscription_by_id ON webhooks._subscription (tenant, id);
CREATE INDEX _audit_tenant ON webhooks._audit (tenant, at);
CREATE INDEX _audit_action ON webhooks._audit (action, at);
CREATE INDEX _audit_update ON webhooks._audit (subscription_id, at) WHERE action IN ('update', 'pause', 'resume');

-- What Svix's API knows of an event type, beyond the catalogue.
CREATE TABLE webhooks._event_type_detail (
    name text COLLATE "C" PRIMARY KEY,
    schemas json,  -- by version
    group_name text,
    feature_flags text[],
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL
);

-- Hashes of what must happen only once: idempotency keys with their responses, and event ids. An event id is here
-- because the outbox has no index that could refuse a repeat.
CREATE TABLE webhooks._claim (
    key uuid PRIMARY KEY,
    expires_at timestamptz NOT NULL,
    status smallint,
    response bytea
);
CREATE INDEX _claim_expiry ON webhooks._claim (expires_at);
