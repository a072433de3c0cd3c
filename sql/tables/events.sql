-- Events that have left the outbox.

CREATE TABLE webhooks._event (
    at timestamptz CONSTRAINT _event_at PRIMARY KEY,  -- when it was relayed: unique, rising within a tenant
    created_at timestamptz NOT NULL,
    deliver_at timestamptz,
    matched integer,  -- deliveries made by fan-out; null for a test or cancelled event, or once history is pruned
    test boolean NOT NULL DEFAULT false,  -- true for a test or a challenge
    id text COLLATE "C" NOT NULL,
    tenant text COLLATE "C" NOT NULL,
    type text COLLATE "C" NOT NULL,
    version text NOT NULL,
    ordering_key text,
    subject text COLLATE "C",
    payload json,  -- null once erased
    cancelled_at timestamptz,  -- by discard or erase; then only a replay that names the event or a delivery sends it
    channels text[],
    published_at timestamptz  -- as in the outbox
);
CREATE INDEX _event_tenant ON webhooks._event (tenant, at);
ALTER INDEX webhooks._event_tenant SET (deduplicate_items = off);
CREATE INDEX _event_subject ON webhooks._event (subject, tenant) WHERE subject IS NOT NULL;
\ir event_id_indexes.sql

-- Events whose fan-out is unfinished, because it is large or switched off.
CREATE TABLE webhooks._fanout (
    tenant text COLLATE "C",
    event_at timestamptz,
    after_subscription text COLLATE "C" NOT NULL,
    CONSTRAINT _fanout_order PRIMARY KEY (tenant, event_at)
);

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
