-- What the worker keeps for itself and for the health views.
--
-- Every table of the extension has a primary key. Without one pg_repack passes it over, and a logical subscriber
-- reads the whole table for each row that is deleted.

-- Tenants that wait for their rate limit. Only the worker writes it.
CREATE TABLE webhooks._tenant_hold (
    tenant text COLLATE "C" PRIMARY KEY,
    held_until timestamptz NOT NULL
);

-- Requests booked against a rate limit before they leave, so that a restart cannot forget them.
CREATE TABLE webhooks._rate_booking (
    limiter text COLLATE "C" NOT NULL,
    at timestamptz NOT NULL,
    requests integer NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (expires_at, limiter)
);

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
    events integer NOT NULL,
    PRIMARY KEY (at, tenant)
);

-- Operational events that are not published yet, one row for each type and subscription. Only the worker writes it.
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
    kind text NOT NULL,  -- subscription, tenants, policy, profiles, controls, activation or sources
    subscription_id text COLLATE "C",
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    tenant text COLLATE "C"  -- whose policy has changed; '*' stands for all
);
