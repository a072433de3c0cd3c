-- Where events wait until the worker takes them.

CREATE TABLE webhooks.outbox (
    id text COLLATE "C" DEFAULT webhooks._new_id('evt_'),
    tenant text COLLATE "C" DEFAULT webhooks._default_tenant(),
    type text COLLATE "C",
    payload json,
    version text DEFAULT '1',
    ordering_key text,
    subject text COLLATE "C",
    deliver_at timestamptz,
    created_at timestamptz DEFAULT webhooks._stamp(),
    -- When the worker looks at the row. It starts as the time of the insert, and the worker moves it to deliver_at.
    -- An index on an expression could order the rows alike, but could not be the replica identity, and a second
    -- index would cost every publisher.
    relay_at timestamptz DEFAULT webhooks._relay_stamp(),
    channels text[],
    -- Of an event from a source, whose created_at is by the source's clock: the same moment by this server's.
    published_at timestamptz,
    PRIMARY KEY (tenant, relay_at, created_at)
);

\ir outbox_check.sql
-- Publishers may select this column, so pg_stats would show them a sample of all tenants' ids.
ALTER TABLE webhooks.outbox ALTER id SET STATISTICS 0;

-- The outbox turns over completely, so its vacuum must not wait for a share of rows or fall behind.
ALTER TABLE webhooks.outbox SET (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 10000,
                                 autovacuum_vacuum_cost_limit = 2000);
COMMENT ON TABLE webhooks.outbox IS 'Insert an event here; it is sent if its transaction commits';
