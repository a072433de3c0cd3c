-- Operational events. They cannot loop, as none is about the reserved tenant's own subscriptions. They
-- cannot flood, as one type about one subscription is published once a minute at most, with a count, and
-- no more than ten go out a second.

CREATE FUNCTION webhooks._notice(what text, subscription text, delivery text, error text, reason text,
                                 times bigint DEFAULT 1, error_detail text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM webhooks._subscription WHERE tenant = 'webhooks.system') THEN
        RETURN;
    END IF;
    INSERT INTO webhooks._notice AS n (subscription_id, type, occurrences, noted_at, quiet_until, detail)
    SELECT s.id, 'webhooks.' || what, times, webhooks._stamp(), webhooks._now(),
           jsonb_strip_nulls(jsonb_build_object('subscription_id', s.id, 'tenant', s.tenant, 'delivery_id', delivery,
                                                'error', error, 'detail', error_detail, 'reason', reason))
    FROM webhooks._subscription s
    WHERE s.id = subscription AND s.tenant <> 'webhooks.system'
    ON CONFLICT (subscription_id, type) DO UPDATE
    SET (occurrences, noted_at, detail) = (n.occurrences + times, excluded.noted_at, excluded.detail);
END
$$;

CREATE FUNCTION webhooks._publish_notices(timestamptz) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    due webhooks._notice;
BEGIN
    DELETE FROM webhooks._notice WHERE occurrences = 0 AND quiet_until < webhooks._now();
    FOR due IN
        SELECT * FROM webhooks._notice n
        WHERE quiet_until < webhooks._now()
          -- A subscription's breaker events go out in the order in which they happened, so that the last gives its
          -- state.
          AND NOT EXISTS (SELECT FROM webhooks._notice earlier
                          WHERE earlier.subscription_id = n.subscription_id AND earlier.noted_at < n.noted_at
                            AND earlier.occurrences > 0
                            AND earlier.type ^@ 'webhooks.breaker.' AND n.type ^@ 'webhooks.breaker.')
        ORDER BY quiet_until LIMIT 10
    LOOP
        due.detail := due.detail || coalesce((
            SELECT jsonb_build_object('event_id', e.id, 'event_type', e.type)
            FROM webhooks._event e
            WHERE e.at = ANY (webhooks._events_of(ARRAY[due.detail ->> 'delivery_id']))
                  AND webhooks._delivery_id(e.created_at, e.tenant, e.id, due.subscription_id)
                      = due.detail ->> 'delivery_id'), '{}');
        -- Only a row that brings its own time may use the reserved names.
        INSERT INTO webhooks.outbox (tenant, type, payload, ordering_key, created_at)
        VALUES ('webhooks.system', due.type,
                due.detail || jsonb_build_object('count', due.occurrences,
                                                 'occurred_at', to_char(due.noted_at AT TIME ZONE 'UTC',
                                                                        'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')),
                due.subscription_id, webhooks._stamp() + interval '1 microsecond');
        UPDATE webhooks._notice SET occurrences = 0, quiet_until = webhooks._now() + interval '1 minute'
        WHERE subscription_id = due.subscription_id AND type = due.type;
    END LOOP;
    RETURN NULL;
END
$$;
