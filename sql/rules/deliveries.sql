-- Deliveries wherever they are stored, and how their public ids lead to them.

-- A row with a null state is only an attempt. A WHERE in either branch would keep the planner from
-- flattening the union into joins and ordered index scans.
CREATE VIEW webhooks._delivery AS
SELECT event_at, subscription_key, CASE lane WHEN 'd' THEN 'dead' ELSE 'pending' END COLLATE "C" AS state,
       lane, due AS at, attempts, last_status, last_error, last_detail, limited, order_key
FROM webhooks._queue
UNION ALL
SELECT event_at, subscription_key, state, NULL::"char", at, attempts, status, error, detail, NULL::boolean, NULL::bigint
FROM webhooks._history;

-- The tenant's event with this id. OFFSET keeps the planner from reading all of the tenant's events instead.
CREATE FUNCTION webhooks._event_named(of_tenant text, wanted text) RETURNS SETOF webhooks._event LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM (SELECT * FROM webhooks._event
                   WHERE webhooks._id_key(id) = webhooks._id_key(wanted)
                         AND webhooks._id_digest(id, tenant) = webhooks._id_digest(wanted, of_tenant) OFFSET 0) e
    WHERE e.id = wanted COLLATE "C" AND e.tenant = of_tenant COLLATE "C";
END;

-- The `at` of the caller's events to which these deliveries may belong.
CREATE FUNCTION webhooks._events_of(delivery_ids text[]) RETURNS timestamptz[]
    LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(
        SELECT e.at
        FROM unnest(delivery_ids) wanted, webhooks._event_clues(wanted) clue, LATERAL (
            -- Each branch has only the conditions of its own index, so that no statistics can lead to another.
            (SELECT at, created_at, tenant FROM webhooks._event
             WHERE webhooks._id_key(id) BETWEEN clue.low_key AND clue.high_key OFFSET 0)
            UNION ALL
            (SELECT at, created_at, tenant FROM webhooks._event
             WHERE created_at = clue.created_at AND NOT webhooks._id_tells_time(id, created_at) OFFSET 0)) e
        WHERE e.created_at = clue.created_at AND webhooks._sees(e.tenant));
END
$$;

-- Always true. In a view's WHERE it tells the planner that `condition` holds in every row. If a query on the view
-- fixes `source`, the planner puts that value into the condition's right side, and it can then use an index.
CREATE FUNCTION webhooks._implied_condition(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_implied_condition';
CREATE FUNCTION webhooks._implies(source text, condition boolean) RETURNS boolean
    LANGUAGE sql STABLE SUPPORT webhooks._implied_condition RETURN true;

-- Always true. In a view's WHERE it tells the planner that the two times are equal in every row, so that a query's bounds
-- on `shown` also limit the scan of `joined`.
CREATE FUNCTION webhooks._shared_bounds(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_shared_bounds';
CREATE FUNCTION webhooks._same_time(shown timestamptz, joined timestamptz) RETURNS boolean
    LANGUAGE sql STABLE SUPPORT webhooks._shared_bounds RETURN true;
