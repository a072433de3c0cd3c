-- Opens a test of the views and the recovery functions, and writes the tables as the worker would.
-- The worker sees none of it, since nothing commits.
\set QUIET on
\pset format unaligned
\pset tuples_only on
BEGIN;
SET LOCAL search_path = public, webhooks;
SET LOCAL IntervalStyle = postgres;

CREATE PROCEDURE subscribed(id text, tenant text DEFAULT 'a', types text[] DEFAULT '{*}') LANGUAGE plpgsql AS $$
BEGIN
    PERFORM subscribe('https://hooks.test/', types, tenant, resolve => false, id => id);
END
$$;

CREATE PROCEDURE relayed(id text, tenant text DEFAULT 'a', type text DEFAULT 'x.y', subject text DEFAULT NULL,
                         payload json DEFAULT '{}') LANGUAGE sql AS $$
    INSERT INTO _event (created_at, at, matched, id, tenant, type, version, subject, payload)
    SELECT at, at, 0, id, tenant, type, '1', subject, payload FROM (SELECT _stamp() OFFSET 0) stamp (at)
$$;

CREATE FUNCTION dlv(event text, sub text) RETURNS text LANGUAGE sql
    RETURN (SELECT _delivery_id(e.created_at, e.tenant, e.id, s.id) FROM _event e JOIN _subscription s USING (tenant)
            WHERE e.id = event AND s.id = sub);

CREATE FUNCTION dlv(q _queue) RETURNS text LANGUAGE sql
    RETURN (SELECT _delivery_id(e.created_at, e.tenant, e.id, n.id) FROM _event e, _subscription_name n
            WHERE e.at = q.event_at AND n.key = q.subscription_key);

-- Relays the event too, unless that is done.
CREATE PROCEDURE queued(event text, sub text, lane "char" DEFAULT 'f', due_in interval DEFAULT '0',
                        order_key bigint DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    owner text := tenant FROM _subscription WHERE id = sub;
    tries integer := CASE WHEN lane IN ('r', 'd') THEN 2 ELSE 0 END;
BEGIN
    IF dlv(event, sub) IS NULL THEN
        CALL relayed(event, owner);
    END IF;
    WITH e AS (UPDATE _event SET matched = matched + 1 WHERE id = event AND tenant = owner RETURNING at)
    INSERT INTO _queue (event_at, due, lane, subscription_key, order_key, attempts, spent, last_status)
    SELECT at, at + due_in, lane, _subscription_key(sub), order_key, tries, tries, CASE tries WHEN 2 THEN 503 END FROM e;
END
$$;

CREATE PROCEDURE succeeded(event text, sub text) LANGUAGE sql AS $$
    CALL queued(event, sub);
    INSERT INTO _attempt_context (key, subscription_key, day, key_ids, cert_sha256)
    VALUES (1, 0, now(), 'key_1,key_2', '\xabcd') ON CONFLICT DO NOTHING;
    WITH q AS (DELETE FROM _queue q WHERE dlv(q) = dlv(event, sub) RETURNING *)
    INSERT INTO _history (event_at, subscription_key, at, context_key, duration_us, attempts, status, state)
    SELECT event_at, subscription_key, _stamp(), 1, 1500, 1, 200, 'succeeded' FROM q
$$;

CREATE FUNCTION created(event text) RETURNS timestamptz LANGUAGE sql
    RETURN (SELECT created_at FROM _event WHERE id = event);

-- The rows of a query as one line. Whatever it changes is rolled back.
CREATE FUNCTION shown(query text, after text DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE coalesce(after, 'SELECT');
    EXECUTE format('WITH r AS (%s) SELECT coalesce(string_agg(r::text, '' ''), '''') FROM r', query) INTO result;
    RAISE SQLSTATE 'ZZ000';
EXCEPTION WHEN SQLSTATE 'ZZ000' THEN
    RETURN result;
END
$$;

CREATE ROLE regress_tenant_b IN ROLE webhooks_operator;
DO $$ BEGIN PERFORM grant_tenant('regress_tenant_b', 'b'); END $$;
SELECT no_plan();
