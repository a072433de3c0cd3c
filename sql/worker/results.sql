-- What the worker writes about fan-outs, subscriptions and counts.

-- Removes the findings and deliveries that deleted subscriptions with these ids have left behind.
CREATE FUNCTION webhooks._abandon(ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM webhooks._health h
    WHERE h.subscription_id = ANY (ids)
      AND NOT EXISTS (SELECT FROM webhooks._subscription s WHERE s.id = h.subscription_id);
    PERFORM webhooks._discard(webhooks._subscription_key(name), ARRAY(
        SELECT q.event_at
        FROM webhooks._queue q
        -- OFFSET keeps the planner from starting at all events.
        CROSS JOIN LATERAL (SELECT * FROM webhooks._event WHERE at = q.event_at OFFSET 0) e
        WHERE q.subscription_key = webhooks._subscription_key(name)
          AND (s.tenant IS DISTINCT FROM e.tenant
               OR q.lane = 'f' AND webhooks._why_not_for('{*}', s.gets_from, NULL, e.type,
                                                         greatest(coalesce(e.published_at, e.created_at), e.deliver_at),
                                                         NULL) IS NOT NULL)))
    FROM unnest(ids) name
    LEFT JOIN LATERAL (SELECT tenant, gets_from FROM webhooks._subscription_state WHERE id = name OFFSET 0) s ON true
    WHERE EXISTS (SELECT FROM webhooks._queue q WHERE q.subscription_key = webhooks._subscription_key(name) OFFSET 0);
END
$$;

-- A subscription from the future was made before the clock went back, in a restart or a failover. Its time cannot
-- be compared with those of new events, so from now on it gets them all.
CREATE FUNCTION webhooks._note_clock_went_back() RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO webhooks._health (subscription_id, gets_all_for)
    SELECT id, created_at FROM webhooks._subscription WHERE created_at > (SELECT webhooks._stamp())
    ON CONFLICT (subscription_id) DO UPDATE SET gets_all_for = excluded.gets_all_for;
END;

-- Notes a part of a fan-out. True if that was the last, and nothing matched.
CREATE FUNCTION webhooks._fanned_out(of_tenant text, event timestamptz, queued integer, resume_after text)
    RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE webhooks._event SET matched = matched + queued WHERE at = event AND queued > 0;
    IF resume_after IS NOT NULL THEN
        UPDATE webhooks._fanout SET after_subscription = resume_after WHERE tenant = of_tenant AND event_at = event;
        RETURN false;
    END IF;
    DELETE FROM webhooks._fanout WHERE tenant = of_tenant AND event_at = event;
    RETURN EXISTS (SELECT FROM webhooks._event WHERE at = event AND matched = 0);
END
$$;

CREATE FUNCTION webhooks._save_health(id text, resumed timestamptz, disabled text, reset timestamptz,
                                      failing timestamptz, breaker timestamptz, until timestamptz, hold text,
                                      mended timestamptz, broken text)
    RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO webhooks._health (subscription_id, reset_at, failing_since, breaker_opened_at, held_until, held_for,
                                  fault_until, fault)
    VALUES (id, reset, failing, breaker, until, CASE WHEN until IS NOT NULL THEN hold END,
            mended, CASE WHEN mended IS NOT NULL THEN broken END)
    ON CONFLICT (subscription_id) DO UPDATE
    SET (reset_at, failing_since, breaker_opened_at, held_until, held_for, fault_until, fault) =
        (reset, failing, breaker, until, excluded.held_for, mended, excluded.fault);
    UPDATE webhooks._health SET (disabled_for, disabled_at, disabled_reason) = (resumed, clock_timestamp(), disabled)
    WHERE subscription_id = id AND disabled IS NOT NULL AND disabled_for IS DISTINCT FROM resumed;
    IF FOUND THEN
        PERFORM webhooks._changed('subscription', id);
    END IF;
END
$$;

-- A challenge counts only for the URL that it was made for.
CREATE FUNCTION webhooks._verified(subscription text, challenged_at timestamptz) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO webhooks._health (subscription_id, verified_for)
    SELECT id, unverified_at FROM webhooks._subscription WHERE id = subscription AND unverified_at <= challenged_at
    ON CONFLICT (subscription_id) DO UPDATE SET verified_for = excluded.verified_for;
    PERFORM webhooks._changed('subscription', subscription);
END
$$;

-- An empty tenant counts only for the database, and so by minute and in total.
CREATE FUNCTION webhooks._count(tenants text[], names text[], amounts bigint[]) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO webhooks._stat AS s (span, start, tenant, name, value)
    SELECT b.span, b.start, b.tenant, c.name, sum(c.amount)
    FROM unnest(tenants, names, amounts) c (tenant, name, amount),
         LATERAL (VALUES ('hour', date_trunc('hour', now(), 'UTC'), c.tenant),
                         ('minute', date_trunc('minute', now(), 'UTC'), ''),
                         ('total', '-infinity', '')) b (span, start, tenant)
    WHERE c.tenant <> '' OR b.span <> 'hour'
    GROUP BY 1, 2, 3, 4
    ON CONFLICT (span, start, tenant, name) DO UPDATE SET value = s.value + excluded.value;
END
$$;

-- A spot check of the newest events, once a minute. webhooks.reconcile looks at all of them.
CREATE FUNCTION webhooks._check_recent(timestamptz) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
    PERFORM webhooks._count(array_agg(tenant), array_agg('lost'::text), array_agg(1::bigint))
    FROM webhooks._lost(greatest(now() - interval '1 minute',
                                 (SELECT restored_before FROM webhooks._worker_mode),
                                 (SELECT at FROM webhooks._event ORDER BY at DESC OFFSET 1000 LIMIT 1),
                                 (SELECT event_at FROM webhooks._history ORDER BY event_at DESC OFFSET 1000 LIMIT 1),
                                 (SELECT event_at FROM webhooks._queue ORDER BY event_at DESC OFFSET 1000 LIMIT 1)));
    RETURN NULL;
END
$$;
