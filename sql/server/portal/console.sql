-- What an operator sees of all tenants.

CREATE FUNCTION webhooks._api_get_status(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    queue webhooks.queue_health;
BEGIN
    SELECT * INTO queue FROM webhooks.queue_health;
    RETURN webhooks._reply(200, json_build_object(
        'queue', json_build_object('outbox', queue.outbox_depth, 'pending', queue.pending, 'held', queue.held,
                                   'dead', queue.dead, 'oldestAge', extract(epoch FROM queue.oldest_age)),
        'readiness', ARRAY(SELECT to_json(checks) FROM webhooks.readiness() checks),
        'alerts', ARRAY(SELECT json_build_object('name', name, 'since', webhooks._iso(since), 'firing', firing,
                                                 'detail', detail)
                        FROM webhooks._alerts(queue.oldest_age, queue.dead, queue.waiting_on) ORDER BY since),
        'sources', ARRAY(SELECT json_build_object('name', name, 'state', state, 'depth', depth,
                                                  'oldestAge', extract(epoch FROM oldest_age), 'lastError', last_error)
                         FROM webhooks.sources ORDER BY name)));
END
$$;

CREATE VIEW webhooks._unwell_subscription AS
SELECT id, tenant FROM webhooks._subscription_state WHERE state = 'disabled' OR failing_since IS NOT NULL;

CREATE FUNCTION webhooks._tenant_json(named text) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_build_object(
            'app', webhooks._application_name_json(named), 'enabled', settings.enabled,
            'endpoints', coalesce(h.subscriptions, 0), 'pending', coalesce(h.pending, 0), 'dead', coalesce(h.dead, 0),
            'attempts', coalesce(h.attempts_24h, 0), 'succeeded', coalesce(h.succeeded_24h, 0),
            'unwell', (SELECT count(*) FROM webhooks._unwell_subscription WHERE tenant = named COLLATE "C"))
        FROM webhooks._tenant_settings(named) settings LEFT JOIN webhooks._health_by_tenant(named) h ON true);
END
$$;

-- Trouble is the number of deliveries that are dead, or that wait for an endpoint which fails or is disabled.
CREATE FUNCTION webhooks._api_get_trouble(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN webhooks._reply(200, (
        WITH owed AS MATERIALIZED (
            SELECT subscription_key, sum(deliveries) AS deliveries, sum(deliveries) FILTER (WHERE lane = 'd') AS dead
            FROM webhooks._queue_summary(NULL, NULL) GROUP BY 1
        ), troubled AS MATERIALIZED (
            SELECT id, tenant, max(amount) AS amount FROM (
                SELECT u.id, u.tenant, coalesce(o.deliveries, 0) FROM webhooks._unwell_subscription u
                LEFT JOIN owed o ON o.subscription_key = webhooks._subscription_key(u.id)
                UNION ALL
                SELECT s.id, s.tenant, o.dead FROM owed o
                JOIN webhooks._subscription_name n ON n.key = o.subscription_key
                JOIN webhooks._subscription s ON s.id = n.id
                WHERE o.dead > 0) parts (id, tenant, amount)
            GROUP BY id, tenant
        )
        SELECT json_build_object(
            'endpoints', ARRAY(SELECT webhooks._health_json(r, id)
                                      || jsonb_build_object('app', webhooks._application_name_json(tenant))
                               FROM (SELECT * FROM troubled ORDER BY amount DESC, id LIMIT 5) worst),
            'tenants', ARRAY(SELECT webhooks._tenant_json(tenant)
                             FROM (SELECT tenant FROM troubled GROUP BY tenant
                                   ORDER BY sum(amount) DESC, tenant LIMIT 5) worst))));
END
$$;

CREATE FUNCTION webhooks._api_list_tenant_health(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql STABLE AS $$
DECLARE
    size CONSTANT integer := 25;  -- Each row counts a tenant's queue.
    search text := lower(coalesce(r.query ->> 'search', ''));
    after text := r.query ->> 'iterator';
    after_name text := lower(webhooks._application_name_json(after) ->> 'name');
    names text[];
BEGIN
    names := ARRAY(
        SELECT tenant
        FROM (SELECT tenant, id, uid, name FROM webhooks._application WHERE deleted_at IS NULL) a
        FULL JOIN (SELECT DISTINCT tenant FROM webhooks._subscription WHERE tenant <> 'webhooks.system') s USING (tenant),
             lower(coalesce(a.name, tenant::text COLLATE "default")) sorted
        WHERE (strpos(sorted, search) > 0 OR strpos(lower(concat_ws(' ', tenant, a.id, a.uid)), search) > 0)
              AND (after IS NULL OR (sorted, tenant) > (after_name, after))
        ORDER BY sorted, tenant LIMIT size + 1);
    RETURN webhooks._reply(200, json_build_object(
        'data', ARRAY(SELECT webhooks._tenant_json(name) FROM unnest(names[:size]) name),
        'iterator', CASE WHEN cardinality(names) > size THEN names[size] END));
END
$$;

-- Tenants choose their events' ids, so several may have the one that is asked for.
CREATE FUNCTION webhooks._api_find_event(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql STABLE AS $$
DECLARE
    wanted text := r.query ->> 'id';
BEGIN
    RETURN webhooks._reply(200, to_json(ARRAY(
        SELECT json_build_object(
            'app', webhooks._application_name_json(tenant), 'type', type, 'createdAt', webhooks._iso(created_at),
            'outcomes', ARRAY(SELECT json_build_object('endpointId', subscription_id, 'deliveryId', delivery_id,
                                                       'url', s.url, 'outcome', outcome, 'detail', detail)
                              FROM webhooks.explain(events.id, events.tenant)
                              LEFT JOIN webhooks._subscription s ON s.id = subscription_id LIMIT 200))
        FROM (SELECT DISTINCT ON (tenant) * FROM (
                  SELECT id, tenant, type, created_at FROM webhooks._event
                  WHERE at = ANY (webhooks._events_named(wanted, NULL))
                  UNION ALL
                  SELECT id, tenant, type, created_at FROM webhooks.outbox WHERE id = wanted) both_places
              ORDER BY tenant, created_at LIMIT 20) events)));
END
$$;

-- The tenant that an operator means by an id, a uid, a tenant or the name that the console shows.
CREATE FUNCTION webhooks._tenant_meant(given text) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    typed text := webhooks._optional(given);
    identified text := webhooks._tenant_named(typed);
    named text[];
BEGIN
    IF typed IS NULL OR identified IS NOT NULL THEN
        RETURN identified;
    END IF;
    named := ARRAY(SELECT tenant FROM webhooks._application WHERE lower(name) = lower(typed) AND deleted_at IS NULL);
    IF cardinality(named) > 1 THEN
        PERFORM webhooks._refuse(422, 'query.tenant', 'several tenants have this name, so give the id or uid of one');
    END IF;
    RETURN coalesce(named[1], typed);
END
$$;

-- The list and the replay read their filters here, so that the replay takes what the list shows.
CREATE FUNCTION webhooks._dead_letter_selector(given jsonb, OUT s webhooks._selector) LANGUAGE plpgsql AS $$
BEGIN
    s.tenant := webhooks._tenant_meant(given ->> 'tenant');
    s.event_type := webhooks._type_filter(given);
    s.since := (given ->> 'since')::timestamptz;
    s.until := coalesce((given ->> 'until')::timestamptz, date_trunc('milliseconds', now()));
END
$$;

CREATE FUNCTION webhooks._api_list_dead_letters(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET enable_sort = off AS $$
DECLARE
    s webhooks._selector := webhooks._dead_letter_selector(r.query);
    start webhooks._position := webhooks._page_start(r);
    -- Without these filters almost every event fills a row.
    reach integer := CASE WHEN r.query ?| '{type,since,until}' THEN webhooks._search_reach()
                          ELSE 2 * webhooks._portal_page_size() END;
    events timestamptz[] := webhooks._dead_events(webhooks._endpoint_keys(s.tenant), coalesce(s.since, '-infinity'),
                                                  start.event_at, reach);
BEGIN
    RETURN webhooks._delivery_page(r, ARRAY(
        SELECT (q.event_at, q.subscription_key)::webhooks._position
        FROM unnest(events) WITH ORDINALITY c (at, place)
        CROSS JOIN LATERAL (SELECT at FROM webhooks._selected_events(s) e WHERE e.at = c.at OFFSET 0) e
        CROSS JOIN LATERAL (SELECT event_at, subscription_key FROM webhooks._queue
                            WHERE lane = 'd' AND event_at = e.at AND subscription_key <= webhooks._last_key_after(start, e.at)
                                  AND (event_at, subscription_key) <> (start.event_at, start.subscription_key)
                            ORDER BY subscription_key DESC LIMIT webhooks._portal_page_size() + 1) q
        ORDER BY c.place, q.subscription_key DESC LIMIT webhooks._portal_page_size() + 1), events[reach]);
END
$$;

CREATE FUNCTION webhooks._api_replay_dead_letters(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql AS $$
DECLARE
    s webhooks._selector := webhooks._dead_letter_selector(r.fields);
BEGIN
    RETURN webhooks._reply(200, json_build_object('until', webhooks._iso(s.until), 'count', webhooks.replay(
        -- chr(1) is how replay's own defaults leave a selector out.
        tenant => coalesce(s.tenant, chr(1)), event_type => coalesce(s.event_type, chr(1)), since => s.since,
        until => s.until, rate => (r.fields ->> 'rate')::float8, reason => webhooks._optional(r.fields ->> 'reason'),
        dry_run => coalesce((r.fields ->> 'dryRun')::boolean, false))));
END
$$;

-- The actions in the audit log. It finds each next one by one step in the index.
CREATE RECURSIVE VIEW webhooks._audited_action (action) AS
SELECT min(action) FROM webhooks._audit
UNION ALL
SELECT (SELECT min(a.action) FROM webhooks._audit a WHERE a.action > last.action)
FROM _audited_action last WHERE last.action IS NOT NULL;

-- The tenant and the action are named as in _last_relayed, and for the same reason.
CREATE FUNCTION webhooks._api_list_audit(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    size integer := webhooks._portal_page_size();
    before timestamptz := (webhooks._page_start(r)).event_at;
    wanted_tenant text := webhooks._tenant_meant(r.query ->> 'tenant');
    wanted_action text := lower(r.query ->> 'action');
    records webhooks._audit[];
BEGIN
    IF wanted_tenant IS NOT NULL THEN
        records := ARRAY(SELECT a FROM webhooks._audit a
                         WHERE tenant = ANY (ARRAY[wanted_tenant]) AND at < before
                               AND (wanted_action IS NULL OR strpos(action, wanted_action) > 0)
                         ORDER BY tenant DESC, at DESC LIMIT size + 1);
    ELSIF wanted_action IS NOT NULL THEN
        records := ARRAY(SELECT a FROM webhooks._audited_action known, LATERAL (
                             SELECT a FROM webhooks._audit a WHERE action = ANY (ARRAY[known.action]) AND at < before
                             ORDER BY action DESC, at DESC LIMIT size + 1) latest
                         WHERE strpos(known.action, wanted_action) > 0 ORDER BY (a).at DESC LIMIT size + 1);
    ELSE
        records := ARRAY(SELECT a FROM webhooks._audit a WHERE at < before ORDER BY at DESC LIMIT size + 1);
    END IF;
    RETURN webhooks._reply(200, json_build_object(
        'data', ARRAY(SELECT json_build_object(
                          'at', webhooks._iso(at), 'who', coalesce(actor, role), 'action', action,
                          'tenant', webhooks._application_name_json(tenant) -> 'name', 'endpointId', subscription_id,
                          'reason', reason, 'detail', detail::text)
                      FROM unnest(records[:size])),
        'iterator', CASE WHEN cardinality(records) > size THEN webhooks._iterator_at((records[size].at, 0)) END));
END
$$;
