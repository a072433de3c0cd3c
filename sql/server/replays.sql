-- Sending again. Svix does this in background tasks; here the deliveries are queued by the time of the answer.

CREATE FUNCTION webhooks._task_reply(task text, queued bigint) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._reply(202, json_build_object('id', webhooks._new_id('task_'), 'status', 'finished', 'task', task,
                                                  'updatedAt', webhooks._iso(now()), 'count', queued));

CREATE FUNCTION webhooks._replay_range(r webhooks._request, include text) RETURNS bigint LANGUAGE sql
    RETURN webhooks.replay(subscription_id => (webhooks._endpoint_of(r)).id, include => include,
                           since => ((r).fields ->> 'since')::timestamptz, until => ((r).fields ->> 'until')::timestamptz);

-- Under the policy `patient` a failing message is retried for days before it is dead, so those waits end too.
CREATE FUNCTION webhooks._api_recover(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._task_reply('endpoint.recover',
                                webhooks.retry_now((webhooks._endpoint_of(r)).id) + webhooks._replay_range(r, 'dead'));

CREATE FUNCTION webhooks._api_replay_missing(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._task_reply('endpoint.replay', webhooks._replay_range(r, 'missing'));

-- replay has no selector for a channel or a status, so this picks the deliveries itself.
CREATE FUNCTION webhooks._api_bulk_replay(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET cursor_tuple_fraction = 1 AS $$
DECLARE
    f jsonb := jsonb_strip_nulls(r.fields);
    filters jsonb := jsonb_strip_nulls(jsonb_build_object('event_types', nullif(f -> 'eventTypes', '[]'),
                                                          'channel', f -> 'channel'));
    s webhooks._selector := webhooks._checked_selector(chr(1), (webhooks._endpoint_of(r)).id, chr(1), r.tenant, chr(1),
                                                       (f ->> 'since')::timestamptz, (f ->> 'until')::timestamptz);
    picks refcursor;
    queued bigint;
BEGIN
    IF f ? 'tag' THEN
        PERFORM webhooks._refuse(422, 'body.tag', 'this server keeps no tags');
    END IF;
    PERFORM webhooks._require_control('replay'), webhooks._lock_for_recovery(r.tenant);
    OPEN picks FOR
        SELECT d.event_at, d.subscription_key, CASE d.lane WHEN 'd' THEN 'dead' ELSE 'finished' END
        FROM webhooks._delivery d JOIN webhooks._selected_events(s) e ON e.at = d.event_at
        WHERE d.subscription_key = webhooks._subscription_key(s.subscription_id) AND d.event_at >= s.since
              AND d.state <> 'pending' AND e.payload IS NOT NULL AND NOT e.test AND e.cancelled_at IS NULL
              AND webhooks._passes(e, filters)
              AND (NOT f ? 'status' OR webhooks._status(d.state, d.attempts, true) = (f ->> 'status')::integer)
              AND (NOT f ? 'statusCodeClass' OR coalesce(d.last_status, 0) / 100 * 100 = (f ->> 'statusCodeClass')::integer)
        ORDER BY 1;
    queued := webhooks._apply('replay', picks);
    PERFORM webhooks._audit('replay', r.tenant, s.subscription_id, NULL, jsonb_strip_nulls(jsonb_build_object(
        'since', s.since, 'until', s.until, 'event_types', f -> 'eventTypes', 'status', f -> 'status', 'count', queued)));
    RETURN webhooks._task_reply('endpoint.bulk-replay', queued);
END
$$;

CREATE FUNCTION webhooks._api_resend(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    m webhooks._message := webhooks._message_of(r);
    s webhooks._subscription := webhooks._endpoint_of(r);
    state text := (SELECT d.state FROM webhooks._delivery d
                   WHERE d.event_at = m.at AND d.subscription_key = webhooks._subscription_key(s.id) AND d.state IS NOT NULL);
BEGIN
    IF m.payload IS NULL THEN
        PERFORM webhooks._refuse(400, 'missing_payload', 'The message''s payload has been erased.');
    ELSIF state = 'pending' THEN
        PERFORM webhooks._require_control('replay');
        UPDATE webhooks._queue SET due = least(due, webhooks._now())
        WHERE event_at = m.at AND subscription_key = webhooks._subscription_key(s.id) AND lane = 'r' AND NOT limited;
        PERFORM webhooks._acted('retry_now', s, NULL, jsonb_build_object('event_id', m.id));
    ELSIF state IS NOT NULL THEN
        PERFORM webhooks.replay(webhooks._delivery_id(m.created_at, m.tenant, m.id, s.id));
    -- A message in the outbox is on its way already.
    ELSIF m.at IS NOT NULL AND webhooks.replay(subscription_id => s.id, event_id => m.id, since => '-infinity',
                                               include => 'missing') = 0 THEN
        PERFORM webhooks._refuse(409, 'conflict', 'The endpoint''s event types, channels or filter leave this message out.');
    END IF;
    RETURN webhooks._reply(202, '{}');
END
$$;
