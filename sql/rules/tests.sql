-- Test events and challenges, which go to one subscription without passing the outbox.

-- The checked payload of a test or a preview. Their argument's default is a marker that stands for the type's example.
-- It cannot be null, since a null is refused.
CREATE FUNCTION webhooks._test_payload(type text, given text) RETURNS json
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    payload json := given::json;
BEGIN
    IF given = '{"webhooks.example": true}' THEN
        payload := coalesce((SELECT t.example FROM webhooks.event_types t WHERE t.name = type COLLATE "C"), '{}');
    END IF;
    -- The default is the one reserved type that a caller may send.
    PERFORM webhooks._check_event(CASE type WHEN 'webhooks.test' THEN 'test' ELSE type END, payload);
    RETURN payload;
END
$$;

-- Queues one event for this subscription alone, and returns the delivery's id.
CREATE FUNCTION webhooks._queue_test(s webhooks._subscription, type text, payload json) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    at timestamptz := webhooks._stamp();
    event_id text := webhooks._new_id('evt_');
BEGIN
    INSERT INTO webhooks._event (at, created_at, id, tenant, type, version, payload, test)
    VALUES (at, at, event_id, s.tenant, type, '1', payload, true);
    INSERT INTO webhooks._queue (event_at, subscription_key, due, lane)
    VALUES (at, webhooks._subscription_key(s.id), at, 't');
    RETURN webhooks._delivery_id(at, s.tenant, event_id, s.id);
END
$$;

CREATE FUNCTION webhooks._queue_challenge(s webhooks._subscription) RETURNS text LANGUAGE sql
    RETURN webhooks._queue_test(s, 'webhooks.challenge',
                                json_build_object('subscription_id', s.id, 'challenge', gen_random_uuid()));
