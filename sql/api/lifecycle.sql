-- Pausing, resuming, testing and ending a subscription.

CREATE OR REPLACE FUNCTION webhooks.pause(subscription_id text, reason text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
BEGIN
    PERFORM webhooks._acted('pause', s, reason);
    UPDATE webhooks._subscription t
    SET paused_at = coalesce(t.paused_at, webhooks._stamp()), pause_reason = coalesce(reason, t.pause_reason)
    WHERE t.id = s.id;
END
$$;
COMMENT ON FUNCTION webhooks.pause IS 'Stops sending to a subscription, which keeps collecting deliveries';

-- When the subscription's failures began: the start of its last success before them. The history tells this, because
-- failing_since does not outlast retry_now or a corrected URL.
CREATE FUNCTION webhooks._last_well(id text) RETURNS timestamptz
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    subscription bigint := webhooks._subscription_key(id);
    -- A request that was under way when another's answer disabled the subscription may still have succeeded.
    disabled_at timestamptz := (
        SELECT min(q.due) FROM webhooks._subscription_state s, webhooks._queue q
        WHERE s.id = _last_well.id AND s.state = 'disabled' AND q.subscription_key = subscription AND q.lane = 'd'
              AND q.due >= s.resumed_at AND q.last_error = replace(s.state_reason, 'destination_refused', 'refused'));
BEGIN
    RETURN coalesce((SELECT h.at FROM webhooks._history h
                     WHERE h.subscription_key = subscription AND h.state = 'succeeded'
                           AND h.at < coalesce(disabled_at, 'infinity')
                           AND NOT (SELECT e.test FROM webhooks._event e WHERE e.at = h.event_at)
                     ORDER BY h.event_at DESC LIMIT 1), '-infinity');
END
$$;

CREATE OR REPLACE FUNCTION webhooks.resume(subscription_id text, reason text DEFAULT NULL, replay boolean DEFAULT false)
    RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
    at timestamptz := webhooks._stamp();
    died_since timestamptz;
    picks refcursor;
BEGIN
    PERFORM webhooks._check_present('replay', replay);
    IF replay THEN
        PERFORM webhooks._require_control('replay'), webhooks._lock_for_recovery(s.tenant);
        died_since := webhooks._last_well(s.id);
    END IF;
    UPDATE webhooks._subscription t SET paused_at = NULL, pause_reason = NULL, resumed_at = at, reset_at = at
    WHERE t.id = s.id;
    PERFORM webhooks._acted('resume', s, reason);
    IF replay THEN
        OPEN picks FOR
            SELECT q.event_at, q.subscription_key, text 'dead' FROM webhooks._queue q
            WHERE q.subscription_key = webhooks._subscription_key(s.id) AND q.lane = 'd' AND q.due >= died_since
            ORDER BY 1;
        PERFORM webhooks._audit('replay', s.tenant, s.id, reason, jsonb_strip_nulls(jsonb_build_object(
            'died_since', nullif(died_since, '-infinity'), 'count', webhooks._apply('replay', picks))));
    END IF;
END
$$;
COMMENT ON FUNCTION webhooks.resume IS
    'Ends the states paused and disabled, and closes the breaker. With replay, sends again what died meanwhile.';

CREATE OR REPLACE FUNCTION webhooks.retry_now(subscription_id text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
    at timestamptz := webhooks._stamp();
    retries bigint;
BEGIN
    UPDATE webhooks._queue q SET due = least(q.due, at)
    WHERE q.subscription_key = webhooks._subscription_key(s.id) AND q.lane = 'r';
    GET DIAGNOSTICS retries = ROW_COUNT;
    UPDATE webhooks._subscription t SET reset_at = at WHERE t.id = s.id;
    PERFORM webhooks._acted('retry_now', s, NULL, jsonb_build_object('deliveries', retries));
    RETURN retries;
END
$$;
COMMENT ON FUNCTION webhooks.retry_now IS 'Ends a subscription''s back-off and closes its breaker';

CREATE OR REPLACE FUNCTION webhooks.unsubscribe(subscription_id text, reason text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
    owed refcursor;
    discarded bigint;
BEGIN
    DELETE FROM webhooks._key k WHERE k.subscription_id = s.id;
    DELETE FROM webhooks._subscription t WHERE t.id = s.id;
    UPDATE webhooks._subscription_name n SET unsubscribed_at = statement_timestamp() WHERE n.id = s.id;
    OPEN owed FOR
        SELECT q.event_at, q.subscription_key, NULL::text FROM webhooks._queue q
        WHERE q.subscription_key = webhooks._subscription_key(s.id);
    discarded := webhooks._apply('discard', owed);
    PERFORM webhooks._acted('unsubscribe', s, reason, jsonb_build_object('origin', s.origin, 'discarded', discarded));
END
$$;
COMMENT ON FUNCTION webhooks.unsubscribe IS 'Deletes a subscription and its keys, and discards what it is owed';

CREATE OR REPLACE FUNCTION webhooks.verify(subscription_id text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
    delivery_id text;
BEGIN
    PERFORM webhooks._require_control('test');
    delivery_id := webhooks._queue_challenge(s);
    PERFORM webhooks._acted('verify', s, NULL, jsonb_build_object('delivery_id', delivery_id));
    RETURN delivery_id;
END
$$;
COMMENT ON FUNCTION webhooks.verify IS 'Sends a challenge; a 2xx answer marks the subscription verified';

CREATE OR REPLACE FUNCTION webhooks.mark_verified(subscription_id text, reason text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
BEGIN
    UPDATE webhooks._subscription t SET unverified_at = NULL WHERE t.id = s.id;
    PERFORM webhooks._acted('mark_verified', s, reason, jsonb_build_object('origin', s.origin));
END
$$;
COMMENT ON FUNCTION webhooks.mark_verified IS 'Ends the state unverified without a challenge';

-- The library calls this as the owner, once the payload of send_test has become text.
CREATE FUNCTION webhooks._send_test(subscription_id text, type text, payload text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
    delivery_id text;
BEGIN
    PERFORM webhooks._require_control('test');
    delivery_id := webhooks._queue_test(s, type, webhooks._test_payload(type, payload));
    PERFORM webhooks._acted('send_test', s, NULL, jsonb_build_object('delivery_id', delivery_id, 'type', type));
    RETURN delivery_id;
END
$$;

-- The payload is json, jsonb or text; overloads with defaults would be ambiguous. A function that takes any type
-- must never be SECURITY DEFINER, because the caller's own type can bring the caller's code with it.
CREATE OR REPLACE FUNCTION webhooks.send_test(subscription_id text, type text DEFAULT 'webhooks.test',
                                              payload anycompatible DEFAULT '{"webhooks.example": true}'::json)
    RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_send_test';
COMMENT ON FUNCTION webhooks.send_test IS 'Sends one signed event to one subscription, in any state, once';
