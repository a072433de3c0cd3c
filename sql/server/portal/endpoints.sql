-- A tenant's endpoints with their health, and what the portal's forms ask while they are filled in.

-- Rows in each page of the portal's lists.
CREATE FUNCTION webhooks._portal_page_size() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 50;

-- A customer learns that the sender holds a delivery, but not by which setting or fault.
CREATE FUNCTION webhooks._shown_wait(r webhooks._request, waiting_on text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (r.token).tenant IS NOT NULL
                     AND waiting_on NOT IN ('paused', 'disabled', 'unverified', 'breaker', 'backoff', 'retry_after',
                                            'order', 'rate_limit')
                THEN 'sender' ELSE waiting_on END;

CREATE FUNCTION webhooks._health_json(r webhooks._request, endpoint text) RETURNS jsonb
    LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object(
            'id', s.id, 'url', s.url, 'description', nullif(s.description, ''), 'eventTypes', s.event_types,
            'state', h.state, 'waitingOn', webhooks._shown_wait(r, h.waiting_on), 'pending', h.pending, 'dead', h.dead,
            'failingSince', webhooks._iso(h.failing_since), 'heldUntil', webhooks._iso(h.held_until),
            'lastAttemptAt', webhooks._iso(recent.at), 'recent', coalesce(recent.successes, '{}'),
            'cause', webhooks._cause_json(recent.error, recent.detail))
        FROM webhooks._subscription s
        JOIN webhooks.subscription_health h ON h.subscription_id = endpoint
        CROSS JOIN LATERAL (
            SELECT max(at) AS at, array_agg(error IS NULL ORDER BY at) AS successes,
                   (array_agg(error ORDER BY at DESC))[1] AS error, (array_agg(detail ORDER BY at DESC))[1] AS detail
            FROM (SELECT * FROM webhooks._history a
                  WHERE a.subscription_key = ANY (ARRAY[webhooks._subscription_key(endpoint)]) AND num_nulls(a.duration_us) = 0
                  ORDER BY a.subscription_key DESC, a.event_at DESC LIMIT 20) a) recent
        WHERE s.id = endpoint);
END
$$;

CREATE FUNCTION webhooks._api_list_endpoint_health(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql AS $$
DECLARE
    size integer := webhooks._portal_page_size();
    ids text[] := ARRAY(SELECT id FROM webhooks._subscription
                        WHERE tenant = ANY (ARRAY[r.tenant]) AND id > coalesce(r.query ->> 'iterator', '') COLLATE "C"
                        ORDER BY tenant, id LIMIT size + 1);
BEGIN
    RETURN webhooks._reply(200, json_build_object(
        'data', array_remove(ARRAY(SELECT webhooks._health_json(r, id) FROM unnest(ids[:size]) id), NULL),
        'iterator', CASE WHEN cardinality(ids) > size THEN ids[size] END));
END
$$;

CREATE FUNCTION webhooks._api_get_endpoint_health(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql AS $$
DECLARE
    s webhooks._subscription := webhooks._endpoint_of(r);
BEGIN
    RETURN webhooks._reply(200, to_json(webhooks._health_json(r, s.id) || (
        SELECT jsonb_build_object(
            'createdAt', webhooks._iso(s.created_at), 'scheme', s.scheme, 'headerPrefix', s.header_prefix,
            'publicKey', max(k.public_key) FILTER (WHERE k.state = 'current'),
            'oldSecretsUntil', webhooks._iso(max(k.expires_at) FILTER (WHERE k.state = 'retiring')),
            'hasHeaders', s.headers IS NOT NULL, 'hasOauth', s.oauth IS NOT NULL, 'rateLimit', s.rate_limit,
            'ratePeriod', extract(epoch FROM s.rate_period), 'template', s.template::text, 'channels', s.channels)
        FROM webhooks.keys k WHERE k.subscription_id = s.id)));
END
$$;

-- An endpoint that exists may have a profile, which opens more than is open to a new one. A tenant cannot change such an
-- endpoint's URL, and must not explore the profile's network by asking.
CREATE FUNCTION webhooks._api_check_url(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    profile text := (SELECT egress_profile FROM webhooks._subscription
                     WHERE id = r.fields ->> 'endpointId' AND tenant = r.tenant AND (r.token).tenant IS NULL);
BEGIN
    RETURN webhooks._reply(200, json_build_object(
        'reason', (webhooks._verdict(r.fields ->> 'url', coalesce(profile, ''), '', resolve => true)).reason));
END
$$;

-- The template is not saved yet, so webhooks.preview cannot be asked.
CREATE FUNCTION webhooks._api_preview(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    type text := r.fields ->> 'eventType';
    example json := (SELECT example FROM webhooks._visible_types(r) WHERE name = type);
BEGIN
    RETURN webhooks._reply(200, json_build_object('body', webhooks._body(
        webhooks._clean_template(r.body -> 'template'), true, type,
        webhooks._test_payload(type, coalesce(example::text, '{}')))::text));
END
$$;

-- A tenant may test only with the types that it sees. Into a private network it may send only their examples.
CREATE FUNCTION webhooks._api_send_test(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    s webhooks._subscription := webhooks._endpoint_of(r);
    type text := webhooks._trim(r.fields ->> 'eventType');
    example json := json '{}';
BEGIN
    IF (r.token).tenant IS NOT NULL AND type <> 'webhooks.test' THEN
        example := coalesce((webhooks._event_type_of(r, type)).example, example);
    END IF;
    IF (r.token).tenant IS NOT NULL AND s.egress_profile IS NOT NULL THEN
        IF r.payload::jsonb <> example::jsonb THEN
            PERFORM webhooks._refuse(403, 'insufficient_access', 'This endpoint can be sent only the unchanged example.');
        END IF;
        r.payload := example;
    END IF;
    RETURN webhooks._reply(202, json_build_object('id', webhooks.send_test(s.id, type, r.payload)));
END
$$;

CREATE FUNCTION webhooks._api_retry_now(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
BEGIN
    PERFORM webhooks.retry_now((webhooks._endpoint_of(r)).id);
    RETURN webhooks._reply(204);
END
$$;

CREATE FUNCTION webhooks._api_replay_endpoint(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
BEGIN
    RETURN webhooks._reply(200, json_build_object('count', webhooks.replay(
        subscription_id => (webhooks._endpoint_of(r)).id, since => (r.fields ->> 'since')::timestamptz,
        dry_run => coalesce((r.fields ->> 'dryRun')::boolean, false))));
END
$$;

CREATE FUNCTION webhooks._api_list_catalogue(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
BEGIN
    RETURN webhooks._reply(200, to_json(ARRAY(
        SELECT json_build_object('name', name, 'description', left(description, 300), 'deprecated', deprecated)
        FROM webhooks._visible_types(r) WHERE NOT archived ORDER BY name)));
END
$$;

CREATE FUNCTION webhooks._api_get_catalogue_entry(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql AS $$
DECLARE
    t webhooks.event_types := webhooks._event_type_of(r, r.query ->> 'name');
BEGIN
    RETURN webhooks._reply(200, json_build_object('name', t.name, 'description', t.description,
        'deprecated', t.deprecated, 'schema', t.schema::text, 'example', t.example::text));
END
$$;
