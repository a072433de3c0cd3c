-- Pausing, resuming, testing and ending a subscription.

-- Another tenant's id gives the same error as an unknown one, and its row is not locked.
CREATE FUNCTION webhooks._lock_subscription(subscription_id text) RETURNS webhooks._subscription
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text := webhooks._trim(subscription_id);
    s webhooks._subscription;
BEGIN
    SELECT * INTO s FROM webhooks._subscription t WHERE t.id = wanted AND webhooks._sees(t.tenant) FOR UPDATE;
    IF NOT FOUND THEN
        -- The id is not repeated: with arguments in the wrong order it could be a secret or a URL.
        PERFORM webhooks._fail('42704', 'the subscription does not exist', 'Look its id up in webhooks.subscriptions.');
    END IF;
    RETURN s;
END
$$;

-- Ends every act on a subscription.
CREATE FUNCTION webhooks._acted(action text, s webhooks._subscription, reason text, detail jsonb DEFAULT NULL)
    RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhooks._audit(action, s.tenant, s.id, reason, detail), webhooks._changed('subscription', s.id);
END
$$;

CREATE FUNCTION webhooks.pause(subscription_id text, reason text DEFAULT NULL) RETURNS void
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

CREATE FUNCTION webhooks.resume(subscription_id text, reason text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
    at timestamptz := webhooks._stamp();
BEGIN
    UPDATE webhooks._subscription t SET paused_at = NULL, pause_reason = NULL, resumed_at = at, reset_at = at
    WHERE t.id = s.id;
    PERFORM webhooks._acted('resume', s, reason);
END
$$;
COMMENT ON FUNCTION webhooks.resume IS 'Ends the states paused and disabled, and closes the breaker';

CREATE FUNCTION webhooks.retry_now(subscription_id text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
    at timestamptz := webhooks._stamp();
    retries bigint;
BEGIN
    UPDATE webhooks._queue q SET due = least(q.due, at) WHERE q.subscription_id = s.id AND q.lane = 'r';
    GET DIAGNOSTICS retries = ROW_COUNT;
    UPDATE webhooks._subscription t SET reset_at = at WHERE t.id = s.id;
    PERFORM webhooks._acted('retry_now', s, NULL, jsonb_build_object('deliveries', retries));
    RETURN retries;
END
$$;
COMMENT ON FUNCTION webhooks.retry_now IS 'Ends a subscription''s back-off and closes its breaker';

CREATE FUNCTION webhooks.unsubscribe(subscription_id text, reason text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
    owed refcursor;
    discarded bigint;
BEGIN
    DELETE FROM webhooks._key k WHERE k.subscription_id = s.id;
    DELETE FROM webhooks._subscription t WHERE t.id = s.id;
    OPEN owed FOR
        SELECT q.id, q.event_at, q.subscription_id, NULL::text FROM webhooks._queue q WHERE q.subscription_id = s.id;
    discarded := webhooks._apply('discard', owed);
    PERFORM webhooks._acted('unsubscribe', s, reason, jsonb_build_object('origin', s.origin, 'discarded', discarded));
END
$$;
COMMENT ON FUNCTION webhooks.unsubscribe IS 'Deletes a subscription and its keys, and discards what it is owed';

-- Queues one event for this subscription alone, and returns the delivery's id.
CREATE FUNCTION webhooks._queue_test(s webhooks._subscription, type text, payload json) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := webhooks._stamp();
    event_id text := webhooks._new_id('evt_');
    delivery_id text := webhooks._delivery_id(at, s.tenant, event_id, s.id);
BEGIN
    INSERT INTO webhooks._event (at, created_at, id, tenant, type, version, payload, test)
    VALUES (at, at, event_id, s.tenant, type, '1', payload, true);
    INSERT INTO webhooks._queue (event_at, due, lane, subscription_id, id) VALUES (at, at, 't', s.id, delivery_id);
    RETURN delivery_id;
END
$$;

CREATE FUNCTION webhooks._queue_challenge(s webhooks._subscription) RETURNS text LANGUAGE sql
    RETURN webhooks._queue_test(s, 'webhooks.challenge',
                                json_build_object('subscription_id', s.id, 'challenge', gen_random_uuid()));

CREATE FUNCTION webhooks.verify(subscription_id text) RETURNS text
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

-- The payload is json, jsonb or text; with overloads, a plain literal would be ambiguous.
CREATE FUNCTION webhooks.send_test(subscription_id text, type text DEFAULT 'webhooks.test',
                                   payload anycompatible DEFAULT '{}'::json) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
    -- A cast of the caller's own type would run with this function's rights.
    body json := CASE WHEN payload IS NOT NULL THEN format('%s', payload) END::json;
    delivery_id text;
BEGIN
    -- The default is the one reserved type that a caller may send.
    PERFORM webhooks._require_control('test'),
            webhooks._check_event(CASE type WHEN 'webhooks.test' THEN 'test' ELSE type END, body);
    delivery_id := webhooks._queue_test(s, type, body);
    PERFORM webhooks._acted('send_test', s, NULL, jsonb_build_object('delivery_id', delivery_id, 'type', type));
    RETURN delivery_id;
END
$$;
COMMENT ON FUNCTION webhooks.send_test IS 'Sends one signed event to one subscription, in any state, once';
