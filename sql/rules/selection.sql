-- How replay, discard and erase find their rows. A null field selects everything.
-- Callers force custom plans, so that the planner drops the unused conditions.

CREATE TYPE webhooks._selector AS (
    delivery_id text, subscription_id text, event_id text, tenant text, event_type text, subject text,
    since timestamptz, until timestamptz
);

-- Parameters have the default collation, and the indexes have "C".
CREATE FUNCTION webhooks._selects(s webhooks._selector, event_id text, tenant text, type text, subject text,
                                  created_at timestamptz) RETURNS boolean LANGUAGE sql STABLE
    RETURN (s.event_id IS NULL OR event_id = s.event_id COLLATE "C")
           AND (s.tenant IS NULL OR tenant = s.tenant COLLATE "C")
           AND (s.tenant IS NOT NULL OR webhooks._sees(tenant))
           AND (s.event_type IS NULL OR webhooks._type_matches(ARRAY[s.event_type], type))
           AND (s.subject IS NULL OR subject = s.subject COLLATE "C")
           AND (s.since IS NULL OR created_at >= s.since)
           AND (s.until IS NULL OR created_at < s.until);

CREATE FUNCTION webhooks._selected_events(s webhooks._selector) RETURNS SETOF webhooks._event LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM webhooks._event e
    WHERE webhooks._selects(s, e.id, e.tenant, e.type, e.subject, coalesce(e.published_at, e.created_at))
          -- The rest is for the indexes. No event is relayed before its insert.
          AND (s.since IS NULL OR e.at >= s.since)
          AND (s.event_id IS NULL OR webhooks._id_key(e.id) = webhooks._id_key(s.event_id))
          AND (s.event_id IS NULL OR s.tenant IS NULL
               OR webhooks._id_digest(e.id, e.tenant) = webhooks._id_digest(s.event_id, s.tenant));
END;

CREATE FUNCTION webhooks._selected_deliveries(s webhooks._selector)
    RETURNS TABLE (event_at timestamptz, subscription_key bigint, subscription_id text, lane "char", tenant text,
                   erased boolean, test boolean, cancelled boolean)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT d.event_at, d.subscription_key, n.id, d.lane, e.tenant, e.payload IS NULL, e.test, e.cancelled_at IS NOT NULL
    FROM webhooks._delivery d
    JOIN webhooks._selected_events(s) e ON e.at = d.event_at
    LEFT JOIN webhooks._subscription_name n ON n.key = d.subscription_key
    WHERE d.state IS NOT NULL
          AND (s.delivery_id IS NULL
               OR e.at = ANY (webhooks._events_of(ARRAY[s.delivery_id]))
                  AND webhooks._delivery_id(e.created_at, e.tenant, e.id, n.id) = s.delivery_id)
          AND (s.subscription_id IS NULL OR d.subscription_key = webhooks._subscription_key(s.subscription_id))
          AND (s.since IS NULL OR d.event_at >= s.since);
END;

-- The tenant whose events have this id or subject. Two tenants may use the same one for different things.
CREATE FUNCTION webhooks._tenant_of_events(s webhooks._selector) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key webhooks._selector;
    tenants text[];
BEGIN
    SELECT s.event_id, s.subject, s.tenant INTO key.event_id, key.subject, key.tenant;
    IF s.tenant IS NOT NULL THEN
        PERFORM FROM webhooks._selected_events(key);
        IF FOUND THEN
            RETURN s.tenant;
        END IF;
    END IF;
    -- One statement reads both tables, or it could miss an event that the relay moves meanwhile.
    tenants := ARRAY(SELECT tenant FROM webhooks._selected_events(key)
                     UNION
                     SELECT tenant FROM webhooks.outbox WHERE webhooks._selects(key, id, tenant, type, subject, created_at));
    IF cardinality(tenants) > 1 THEN
        PERFORM webhooks._fail('21000', format('%s tenants have events with this %s', cardinality(tenants),
                                               CASE WHEN s.event_id IS NULL THEN 'subject' ELSE 'id' END),
                               'Name the tenant too.', 'tenant');
    END IF;
    RETURN tenants[1];
END
$$;

CREATE FUNCTION webhooks._check_type_and_times(s webhooks._selector) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF s.since > s.until THEN
        PERFORM webhooks._fail('22023', 'since is later than until', 'Swap them.', 'since');
    END IF;
    IF s.event_type IS NOT NULL THEN
        PERFORM webhooks._check_pattern(s.event_type, 'event_type');
    END IF;
END
$$;

-- Checks the selectors of replay and discard, and fills in the tenant that their ids imply.
CREATE FUNCTION webhooks._checked_selector(delivery_id text, subscription_id text, event_id text, tenant text,
                                           event_type text, since timestamptz, until timestamptz)
    RETURNS webhooks._selector LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s webhooks._selector := (
        webhooks._trim(webhooks._selector_value('delivery_id', delivery_id, chr(1))),
        webhooks._trim(webhooks._selector_value('subscription_id', subscription_id, chr(1))),
        webhooks._selector_value('event_id', event_id, chr(1)), webhooks._selector_value('tenant', tenant, chr(1)),
        webhooks._trim(webhooks._selector_value('event_type', event_type, chr(1))), NULL, since, until);
    named webhooks._selector;
    unknown text;
BEGIN
    IF s IS NULL THEN
        PERFORM webhooks._fail('22023', 'at least one selector is required',
                               'Give delivery_id, subscription_id, event_id, tenant, event_type, since or until.');
    END IF;
    PERFORM webhooks._check_type_and_times(s);
    s.tenant := webhooks._checked_tenant(s.tenant);

    -- What belongs to another tenant is as unknown as what does not exist.
    IF s.subscription_id IS NOT NULL THEN
        SELECT x.tenant INTO s.tenant FROM webhooks._subscription x
        WHERE x.id = s.subscription_id AND x.tenant = coalesce(s.tenant, x.tenant) AND webhooks._sees(x.tenant);
        unknown := CASE WHEN s.tenant IS NULL THEN 'subscription' END;
    END IF;
    IF s.delivery_id IS NOT NULL AND unknown IS NULL THEN
        SELECT s.delivery_id, s.tenant INTO named.delivery_id, named.tenant;
        SELECT d.tenant INTO s.tenant FROM webhooks._selected_deliveries(named) d;
        unknown := CASE WHEN s.tenant IS NULL THEN 'delivery' END;
    END IF;
    IF s.event_id IS NOT NULL AND unknown IS NULL THEN
        s.tenant := webhooks._tenant_of_events(s);
        unknown := CASE WHEN s.tenant IS NULL THEN 'event' END;
    END IF;
    IF unknown IS NOT NULL THEN
        PERFORM webhooks._fail('42704', format('the %s does not exist', unknown),
                               'Check the id and its tenant. History is kept for webhooks.delivery_retention.',
                               unknown || '_id');
    END IF;
    RETURN s;
END
$$;

-- A tenant that the caller may act on. Null stands for all of the caller's, unless webhooks.tenant is set.
CREATE FUNCTION webhooks._checked_tenant(tenant text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    tenant := coalesce(tenant, nullif(current_setting('webhooks.tenant'), ''));
    IF tenant IS NOT NULL THEN
        PERFORM webhooks._check_text('tenant', tenant), webhooks._require_tenant(tenant);
    END IF;
    RETURN tenant;
END
$$;

-- Makes calls for one tenant run one at a time. Otherwise two could queue one delivery twice, or lock rows in opposite
-- orders. A call for all tenants takes one lock instead of thousands. The worker takes none of these locks.
CREATE FUNCTION webhooks._lock_for_recovery(tenant text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    every_tenant integer := 'webhooks._queue'::regclass::oid::integer;
    one_tenant integer := 'webhooks.tenants'::regclass::oid::integer;
    tenants text[] := webhooks._own_tenants(tenant);
BEGIN
    IF tenants IS NULL THEN
        PERFORM pg_advisory_xact_lock(every_tenant, 0);
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock_shared(every_tenant, 0);
    PERFORM pg_advisory_xact_lock(one_tenant, key)
    FROM (SELECT DISTINCT hashtext(t) FROM unnest(tenants) t ORDER BY 1) keys (key);
END
$$;
