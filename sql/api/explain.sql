-- Where an event is, and whether any has gone missing.

CREATE FUNCTION webhooks._describe_wait(waiting_on text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN coalesce('waiting on ' || waiting_on || ': ' || CASE waiting_on
        WHEN 'paused' THEN 'call resume()'
        WHEN 'disabled' THEN 'see subscriptions.state_reason, then call resume()'
        WHEN 'unverified' THEN 'call verify()'
        WHEN 'allowlist' THEN 'set the subscription''s allowed_networks'
        WHEN 'tenant_disabled' THEN 'set tenants.enabled'
        WHEN 'breaker' THEN 'the receiver keeps failing; retry_now() tries at once'
        WHEN 'backoff' THEN 'the last attempt failed; retry_now() tries at once'
        WHEN 'retry_after' THEN 'the receiver asked for a pause'
        WHEN 'order' THEN 'an earlier event with the same ordering key is pending'
        WHEN 'rate_limit' THEN 'of the subscription, its tenant or a replay'
        WHEN 'max_rate' THEN 'the database is sending as fast as webhooks.max_rate allows'
        WHEN 'activation' THEN 'this database is a copy; call activate()'
        WHEN 'server_disabled' THEN 'webhooks.enabled is off'
        WHEN 'relay_control' THEN 'see controls'
        WHEN 'fanout_control' THEN 'see controls'
        WHEN 'delivery_control' THEN 'see controls'
        ELSE 'see readiness()' END, 'due, and waiting for its turn');

CREATE FUNCTION webhooks._explain_relayed(e webhooks._event)
    RETURNS TABLE (subscription_id text, delivery_id text, outcome text, detail text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT d.subscription_id, d.id,
           CASE d.state WHEN 'pending' THEN 'waiting' WHEN 'succeeded' THEN 'sent' ELSE d.state END,
           concat_ws('; ',
                     CASE d.state WHEN 'pending' THEN webhooks._describe_wait(d.waiting_on)
                                  ELSE format('%s at %s', d.state, d.finished_at) END,
                     'next attempt at ' || CASE WHEN d.next_attempt_at > webhooks._now()
                                                THEN d.next_attempt_at END,
                     'attempts: ' || nullif(d.attempts, 0), 'last status: ' || d.last_status,
                     CASE WHEN d.last_error IS NOT NULL THEN concat(
                         'last error: ', d.last_error, ' (' || d.last_detail || ')',
                         -- The subquery refers to no row, so it runs once, however many deliveries have failed.
                         ': ' || ((SELECT jsonb_object_agg(concat(c.error, '/', c.detail), c.meaning)
                                   FROM webhooks.error_codes c) ->> concat(d.last_error, '/', d.last_detail))) END)
    FROM webhooks.deliveries d WHERE d.created_at = e.at
    ORDER BY 1;

    IF e.payload IS NULL THEN
        RETURN QUERY SELECT NULL, NULL, 'erased', 'the payload is erased, so nothing more is sent';
    ELSIF EXISTS (SELECT FROM webhooks._fanout f WHERE f.tenant = e.tenant AND f.event_at = e.at) THEN
        RETURN QUERY SELECT NULL, NULL, 'waiting',
                            'fan-out is unfinished; ' || webhooks._describe_wait(webhooks._stall('fanout'));
    ELSIF e.matched IS NULL OR e.cancelled_at IS NOT NULL THEN
        RETURN QUERY SELECT NULL, NULL, 'discarded', 'cancelled before it was queued, or its history has aged out'
                     WHERE NOT FOUND;
    ELSE
        RETURN QUERY
        WITH passed_over AS (
            SELECT s.id, coalesce(nullif(reason, 'untestable'), 'missing') AS why
            FROM webhooks._subscription_state s,
                 webhooks._why_not_for(s.event_types, s.gets_from, s.filter, e.type,
                                       greatest(coalesce(e.published_at, e.created_at), e.deliver_at),
                                       e.payload, s.channels, e.channels) reason
            WHERE s.tenant = e.tenant AND reason IS DISTINCT FROM 'other_type'
                  AND webhooks._subscription_key(s.id) NOT IN (SELECT d.subscription_key FROM webhooks._delivery d
                                                               WHERE d.event_at = e.at)
        )
        SELECT NULL, NULL, 'no_subscription', format('no subscription of the tenant took the type %s', e.type)
        WHERE NOT FOUND AND NOT EXISTS (SELECT FROM passed_over WHERE why <> 'subscribed_later')
        UNION ALL
        SELECT id, NULL, why, CASE why
            WHEN 'other_channel' THEN 'the event has none of the subscription''s channels'
            WHEN 'filtered' THEN 'the payload does not match the subscription''s filter'
            WHEN 'subscribed_later' THEN 'older than the subscription; replay() with since and include => ''missing'' '
                                         'sends it'
            ELSE 'it matches now, but was not queued; replay() with include => ''missing'' sends it' END
        FROM passed_over
        ORDER BY 1 NULLS FIRST;
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION webhooks.explain(event_id text, tenant text DEFAULT NULL)
    RETURNS TABLE (subscription_id text, delivery_id text, outcome text, detail text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off ROWS 2 AS $$
DECLARE
    owner text := webhooks._checked_tenant(coalesce(tenant, webhooks._default_tenant()));
    pasted text := webhooks._trim(event_id);
    e webhooks._event;
    delivered record;
BEGIN
    SELECT * INTO e FROM webhooks._event_named(owner, event_id);
    IF FOUND THEN
        RETURN QUERY SELECT * FROM webhooks._explain_relayed(e);
        RETURN;
    END IF;

    SELECT CASE WHEN later THEN 'scheduled' ELSE 'outbox' END,
           CASE WHEN later THEN format('scheduled for %s', o.deliver_at)
                ELSE 'in the outbox; ' || webhooks._describe_wait(webhooks._stall('relay')) END
    INTO outcome, detail
    FROM webhooks.outbox o, LATERAL (SELECT o.deliver_at > statement_timestamp()) due (later)
    WHERE o.id = event_id AND o.tenant = owner
    LIMIT 1;
    IF FOUND THEN
        RETURN NEXT;
        RETURN;
    END IF;

    -- An event's id may have spaces at its ends, so they count as a slip only now.
    IF pasted <> event_id THEN
        RETURN QUERY SELECT * FROM webhooks.explain(pasted, tenant);
        RETURN;
    END IF;

    -- The id that a receiver's logs show is usually the delivery's, from the header webhook-id.
    SELECT d.event_id, d.tenant INTO delivered FROM webhooks.deliveries d
    WHERE d.id = pasted AND d.tenant = coalesce(explain.tenant, d.tenant);
    IF FOUND THEN
        RETURN QUERY SELECT * FROM webhooks.explain(delivered.event_id, delivered.tenant) x WHERE x.delivery_id = pasted;
        RETURN;
    END IF;

    outcome := 'unknown';
    detail := format('tenant "%s" has no such event: it was not committed, is in another tenant, '
                     'or is past retention', owner)
              || CASE WHEN EXISTS (SELECT FROM webhooks._source) THEN '; it may also still be at a source' ELSE '' END;
    RETURN NEXT;
END
$$;
COMMENT ON FUNCTION webhooks.explain IS 'Says what has become of an event, for each subscription that it concerns.';

-- Events relayed since then, with how many deliveries fan-out made and how many there are.
CREATE FUNCTION webhooks._accounts(since timestamptz)
    RETURNS TABLE (event_at timestamptz, created_at timestamptz, tenant text, event_id text, fanning_out boolean,
                   matched integer, deliveries bigint)
    LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT e.at, coalesce(e.published_at, e.created_at), e.tenant, e.id, f.event_at IS NOT NULL, e.matched,
           coalesce(d.deliveries, 0)
    FROM webhooks._event e
    LEFT JOIN webhooks._fanout f ON f.tenant = e.tenant AND f.event_at = e.at
    LEFT JOIN (SELECT x.event_at, count(*) AS deliveries FROM webhooks._delivery x
               WHERE x.event_at >= since AND x.state IS NOT NULL
               GROUP BY x.event_at) d ON d.event_at = e.at
    WHERE e.at >= since;
END;

CREATE FUNCTION webhooks._lost(since timestamptz) RETURNS TABLE (event_at timestamptz, tenant text, event_id text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
    SET plan_cache_mode = force_custom_plan SET enable_nestloop = off SET enable_hashjoin = on AS $$
BEGIN
    RETURN QUERY SELECT a.event_at, a.tenant, a.event_id FROM webhooks._accounts(since) a
                 WHERE a.deliveries < a.matched;
END
$$;

CREATE OR REPLACE FUNCTION webhooks.reconcile(
    since timestamptz DEFAULT NULL, OUT outbox bigint, OUT repeats bigint, OUT unmatched bigint,
    OUT queued bigint, OUT lost bigint, OUT cancelled bigint, OUT lost_events jsonb)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET plan_cache_mode = force_custom_plan SET enable_nestloop = off AS $$
BEGIN
    since := coalesce(since, statement_timestamp() - interval '24 hours');
    SELECT count(*) FILTER (WHERE fate = 'outbox'), count(*) FILTER (WHERE fate = 'unmatched'),
           count(*) FILTER (WHERE fate = 'queued'), count(*) FILTER (WHERE fate = 'lost'),
           count(*) FILTER (WHERE fate = 'cancelled')
    INTO outbox, unmatched, queued, lost, cancelled
    FROM (SELECT a.tenant, a.created_at,
                 CASE WHEN a.deliveries < a.matched THEN 'lost'
                      WHEN a.fanning_out THEN 'outbox'
                      WHEN a.deliveries > 0 THEN 'queued'
                      WHEN a.matched = 0 THEN 'unmatched'
                      ELSE 'cancelled' END
          FROM webhooks._accounts(since) a
          UNION ALL
          SELECT o.tenant, coalesce(o.published_at, o.created_at), 'outbox' FROM webhooks.outbox o
         ) events (tenant, created_at, fate)
    WHERE created_at >= since AND webhooks._sees(tenant);

    SELECT coalesce(sum(r.events), 0) INTO repeats FROM webhooks._repeat r
    WHERE r.at >= since AND webhooks._sees(r.tenant);

    IF lost > 0 THEN
        SELECT jsonb_agg(l) INTO lost_events
        FROM (SELECT tenant, event_id FROM webhooks._lost(since) WHERE webhooks._sees(tenant)
              ORDER BY event_at LIMIT 100) l;
    END IF;
END
$$;
COMMENT ON FUNCTION webhooks.reconcile IS
    'Accounts for every event published since a time, by default a day ago. Lost must be zero.';
