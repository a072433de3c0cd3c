-- Series over time, from the counts that the worker keeps. The last step of each is the one under way.

CREATE FUNCTION webhooks._api_get_traffic(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql STABLE AS $$
DECLARE
    hours integer := coalesce((r.query ->> 'hours')::integer, 24);
    step interval := interval '1 hour' * CASE WHEN hours <= 48 THEN 1 WHEN hours <= 168 THEN 6 ELSE 24 END;
    last_step timestamptz := date_bin(step, now(), 'epoch');
BEGIN
    PERFORM webhooks._check_range('hours', hours, 1, 744);
    RETURN webhooks._reply(200, (
        SELECT json_build_object('times', array_agg(webhooks._iso(at) ORDER BY at),
                                 'succeeded', array_agg(succeeded ORDER BY at),
                                 'failed', array_agg(requests - succeeded ORDER BY at))
        FROM generate_series(last_step + step - hours * interval '1 hour', last_step, step) at,
             LATERAL (SELECT coalesce(sum(value) FILTER (WHERE name = 'succeeded'), 0) AS succeeded,
                             coalesce(sum(value) FILTER (WHERE name IN ('attempts', 'probes')), 0) AS requests
                      -- Hour by hour, as a range of the index would hold every tenant's counts.
                      FROM generate_series(at, at + step - interval '1 hour', '1 hour') hour,
                           LATERAL (SELECT name, value FROM webhooks._stat
                                    WHERE span = 'hour' AND start = hour AND tenant = r.tenant COLLATE "C"
                                    OFFSET 0) counts) sums));
END
$$;

-- The HTTP server calls this twice a minute. The worker does not, because counting a large queue would hold up its
-- deliveries, and because the age matters most when the worker is not running.
CREATE FUNCTION webhooks._note_queue_age() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    minute timestamptz := date_trunc('minute', now(), 'UTC');
BEGIN
    IF pg_is_in_recovery() OR webhooks._is_replica() OR EXISTS (
        SELECT FROM webhooks._stat WHERE span = 'minute' AND start = minute AND tenant = '' AND name = 'queue_age_us')
    THEN
        RETURN;
    END IF;
    PERFORM webhooks._require_global();
    INSERT INTO webhooks._stat (span, start, tenant, name, value)
    SELECT 'minute', minute, '', 'queue_age_us', webhooks._micros(oldest_age) FROM webhooks.queue_health
    ON CONFLICT DO NOTHING;
END
$$;

CREATE FUNCTION webhooks._api_get_trends(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql STABLE AS $$
DECLARE
    minutes integer := coalesce((r.query ->> 'minutes')::integer, 60);
    step interval := interval '1 minute' * CASE WHEN minutes <= 120 THEN 1 WHEN minutes <= 360 THEN 5 ELSE 15 END;
    last_step timestamptz := date_bin(step, now(), 'epoch');
BEGIN
    PERFORM webhooks._check_range('minutes', minutes, 1, 1440);
    RETURN webhooks._reply(200, (
        SELECT json_build_object('times', array_agg(webhooks._iso(at) ORDER BY at),
                                 'succeeded', array_agg(succeeded ORDER BY at),
                                 'failed', array_agg(requests - succeeded ORDER BY at),
                                 'latency', array_agg(round(latency_us / nullif(timed, 0) / 1e6, 6) ORDER BY at),
                                 'queueAge', array_agg(round(age_us / 1e6, 3) ORDER BY at))
        FROM generate_series(last_step + step - minutes * interval '1 minute', last_step, step) at,
             LATERAL (SELECT coalesce(sum(value) FILTER (WHERE name = 'succeeded'), 0) AS succeeded,
                             coalesce(sum(value) FILTER (WHERE name IN ('attempts', 'probes')), 0) AS requests,
                             sum(value) FILTER (WHERE name = 'latency_us') AS latency_us,
                             sum(value) FILTER (WHERE name ^@ 'latency_le_') AS timed,
                             max(value) FILTER (WHERE name = 'queue_age_us') AS age_us
                      FROM webhooks._stat WHERE span = 'minute' AND start >= at AND start < at + step) sums));
END
$$;
