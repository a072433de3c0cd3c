-- The outbox. Its checks are a constraint, because Citus allows no trigger on a distributed table. The functions
-- that a publisher calls run with the publisher's rights. Their search_path is fixed, or a publisher could replace
-- the checks, and anybody who may create in its path could run code as the publisher.

-- As the extension makes them: the time in ten digits of base 62, and 14 random digits.
CREATE OR REPLACE FUNCTION webhooks._event_id() RETURNS text LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    AS $$
DECLARE
    digits CONSTANT text := '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';
    id text := translate(left(encode(sha256(uuid_send(gen_random_uuid())), 'base64'), 14), '+/', '01');
    micros bigint := extract(epoch FROM clock_timestamp()) * 1000000 - 946684800000000;
BEGIN
    FOR place IN 1..10 LOOP
        id := substr(digits, (micros % 62)::integer + 1, 1) || id;
        micros := micros / 62;
    END LOOP;
    RETURN 'evt_' || id;
END
$$;

CREATE OR REPLACE FUNCTION webhooks._is_name(value text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT octet_length(value) BETWEEN 1 AND 255 AND value COLLATE "C" !~ E'[\\x01-\\x1f\\x7f]'
$$;

-- It raises by itself, with the extension's SQLSTATE and column, as a failed CHECK would log the row.
CREATE OR REPLACE FUNCTION webhooks._admit_event(
    id text, tenant text, type text, payload json, version text, ordering_key text, subject text,
    deliver_at timestamptz, created_at timestamptz, channels text[], published_at timestamptz, refusal text)
    RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name_rule CONSTANT text := 'must have 1 to 255 bytes and no control character';
    fault text[] := CASE
        WHEN id IS NULL THEN '{23502,id,must not be null}'
        WHEN type IS NULL THEN '{23502,type,must not be null}'
        WHEN payload IS NULL THEN '{23502,payload,must not be null}'
        WHEN version IS NULL THEN '{23502,version,must not be null}'
        WHEN NOT webhooks._is_name(id) THEN ARRAY['22023', 'id', name_rule]
        WHEN NOT webhooks._is_name(tenant) THEN ARRAY['22023', 'tenant', name_rule]
        WHEN NOT webhooks._is_name(version) THEN ARRAY['22023', 'version', name_rule]
        WHEN ordering_key <> '' AND NOT webhooks._is_name(ordering_key) THEN ARRAY['22023', 'ordering_key', name_rule]
        WHEN subject <> '' AND NOT webhooks._is_name(subject) THEN ARRAY['22023', 'subject', name_rule]
        WHEN octet_length(type) > 255 OR type COLLATE "C" !~ '^[A-Za-z0-9_.:/-]+$'
            THEN '{22023,type,must have 1 to 255 of A-Z a-z 0-9 _ . : / -}'
        WHEN cardinality(channels) > 100 THEN '{54000,channels,has more than 100 elements}' END;
    channel text;
BEGIN
    -- The collector must be able to mark any row.
    IF refusal <> '' THEN
        IF has_table_privilege('webhooks.outbox', 'UPDATE') THEN
            RETURN true;
        END IF;
        fault := '{42501,refusal,may not be set}';
    END IF;
    IF fault IS NULL AND channels IS NOT NULL THEN
        FOREACH channel IN ARRAY channels LOOP
            IF channel IS NULL THEN
                fault := '{22004,channels,must not contain a null}';
            ELSIF fault IS NULL AND (NOT webhooks._is_name(channel) OR channel <> btrim(channel)) THEN
                fault := ARRAY['22023', 'channels', 'has a name that breaks the rule: each ' || name_rule
                                                    || ', and no space at either end'];
            END IF;
        END LOOP;
    END IF;
    fault := coalesce(fault, CASE
        WHEN NOT isfinite(created_at) THEN '{22008,created_at,must be finite}'::text[]
        WHEN NOT isfinite(deliver_at) THEN '{22008,deliver_at,must be finite}'
        WHEN published_at IS NOT NULL THEN '{42501,published_at,may not be set}'
        -- A constraint cannot tell a default from a given value. The margin is for the clocks of Citus nodes. Those
        -- who may change rows may also copy old ones, as a restore does.
        WHEN created_at NOT BETWEEN now() - interval '1 hour' AND clock_timestamp() + interval '1 hour'
             AND NOT has_table_privilege('webhooks.outbox', 'UPDATE') THEN '{42501,created_at,may not be set}'
        WHEN starts_with(type, 'webhooks.') THEN '{42939,type,must not start with the reserved prefix webhooks.}'
        WHEN octet_length(payload::text) > @max_payload_size@
            THEN '{54000,payload,is too large: the limit is @max_payload_size@ bytes}'
        WHEN tenant IN ('*', 'webhooks.system') THEN '{42939,tenant,is reserved}'
        WHEN tenant <> nullif(current_setting('webhooks.tenant', true), '')
            THEN '{42501,tenant,is not the one that the setting webhooks.tenant names}' END);
    IF fault IS NOT NULL THEN
        RAISE USING ERRCODE = fault[1], COLUMN = fault[2], MESSAGE = fault[2] || ' ' || fault[3],
                    SCHEMA = 'webhooks', TABLE = 'outbox';
    END IF;
    -- This raises for what cannot be sent as UTF-8.
    RETURN getdatabaseencoding() = 'UTF8' OR convert_to(id || version || payload::text, 'UTF8') IS NOT NULL;
END
$$;

IF pg_catalog.to_regclass('webhooks.outbox') IS NULL THEN
    CREATE TABLE webhooks.outbox (
        id text COLLATE "C" DEFAULT webhooks._event_id(),
        tenant text COLLATE "C" DEFAULT coalesce(nullif(current_setting('webhooks.tenant', true), ''), 'default'),
        type text COLLATE "C",
        payload json,
        version text DEFAULT '1',
        ordering_key text,
        subject text COLLATE "C",
        deliver_at timestamptz,
        created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
        relay_at timestamptz,  -- this and published_at are here so that one ORM model fits both kinds of outbox
        channels text[],
        published_at timestamptz,
        seq bigserial,  -- the order of the inserts, whatever the clock does
        size integer GENERATED ALWAYS AS (octet_length(payload::text)) STORED,
        refusal text COLLATE "C" DEFAULT '',  -- why the collector has left the row here; empty while it waits
        PRIMARY KEY (refusal, tenant, seq),
        CONSTRAINT valid_event CHECK (
            webhooks._admit_event(id, tenant, type, payload, version, ordering_key, subject, deliver_at, created_at,
                                  channels, published_at, refusal))
    ) WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 10000,
            autovacuum_vacuum_cost_limit = 2000, toast_tuple_target = 8160);
    COMMENT ON TABLE webhooks.outbox IS 'Insert an event here; it is sent if its transaction commits';
END IF;
