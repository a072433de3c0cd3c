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
    created_at timestamptz DEFAULT webhooks._stamp()
);
CREATE INDEX _outbox_due ON webhooks.outbox (tenant, greatest(created_at, deliver_at), created_at);

ALTER TABLE webhooks.outbox ADD CONSTRAINT valid_event CHECK (
    webhooks._admit(id, tenant, type, payload, version, ordering_key, subject, deliver_at, created_at));
-- Publishers may select this column, so pg_stats would show them a sample of all tenants' ids.
ALTER TABLE webhooks.outbox ALTER id SET STATISTICS 0;
COMMENT ON TABLE webhooks.outbox IS 'Insert an event here; it is sent if its transaction commits';
