-- Endpoints, which are subscriptions.

-- Null unless the application has an endpoint with this id or uid.
CREATE FUNCTION webhooks._endpoint_named(of_tenant text, wanted text) RETURNS webhooks._subscription
    LANGUAGE plpgsql AS $$
BEGIN
    -- With OR, or without OFFSET, the planner may read all of the tenant's endpoints.
    RETURN (SELECT s FROM ((SELECT s FROM webhooks._subscription s WHERE s.id = webhooks._trim(wanted) OFFSET 0)
                           UNION ALL
                           SELECT s FROM webhooks._subscription s
                           WHERE s.uid = webhooks._trim(wanted) AND s.tenant = of_tenant) named
            WHERE (s).tenant = of_tenant LIMIT 1);
END
$$;

CREATE FUNCTION webhooks._endpoint_of(r webhooks._request) RETURNS webhooks._subscription LANGUAGE plpgsql AS $$
DECLARE
    s webhooks._subscription := webhooks._endpoint_named(r.tenant, (r.query || r.path) ->> 'endpoint_id');
BEGIN
    IF s.id IS NULL THEN
        PERFORM webhooks._refuse(404, 'not_found', 'There is no such endpoint.');
    END IF;
    RETURN s;
END
$$;

CREATE FUNCTION webhooks._endpoint_json(r webhooks._request, endpoint_id text) RETURNS json
    LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN json_build_object(
        'id', s.id, 'uid', s.uid, 'url', s.url, 'description', coalesce(s.description, ''),
        'disabled', s.state = 'disabled' OR s.paused_at IS NOT NULL,
        'eventTypes', nullif(s.event_types, '{*}'), 'filterTypes', nullif(s.event_types, '{*}'), 'channels', s.channels,
        -- The typed SDKs refuse a whole list if one value is not a string, and SQL may store any JSON.
        'metadata', (SELECT coalesce(jsonb_object_agg(key, value), '{}')
                     FROM jsonb_each_text(CASE jsonb_typeof(s.metadata) WHEN 'object' THEN s.metadata END)
                     WHERE value IS NOT NULL),
        'throttleRate', s.rate_limit, 'rateLimit', s.rate_limit, 'version', 1, 'createdAt', webhooks._iso(s.created_at),
        'updatedAt', webhooks._iso(coalesce(
            (SELECT a.at FROM webhooks._audit a
             WHERE a.subscription_id = ANY (ARRAY[s.id]) AND a.action IN ('update', 'pause', 'resume')
             ORDER BY a.subscription_id DESC, a.at DESC LIMIT 1), s.created_at)),
        'ratePeriod', date_part('epoch', s.rate_period), 'ordered', s.ordered, 'template', s.template,
        'contentType', s.content_type, 'envelope', s.envelope, 'filter', s.filter, 'state', s.state,
        -- The reason for a pause is an operator's own words.
        'stateReason', CASE WHEN s.state <> 'paused' OR (r.token).tenant IS NULL THEN s.state_reason END,
        'failingSince', webhooks._iso(s.failing_since), 'hasHeaders', s.headers IS NOT NULL,
        'hasOauth', s.oauth IS NOT NULL, 'scheme', s.scheme, 'policy', s.policy,
        'timeout', date_part('epoch', s.timeout), 'maxAttempts', s.max_attempts, 'maxConcurrency', s.max_concurrency,
        'egressProfile', CASE WHEN (r.token).tenant IS NULL THEN s.egress_profile END)
    FROM webhooks._subscription_state s WHERE s.id = endpoint_id;
END
$$;

-- An egress profile opens a private network to the endpoint, so a tenant chooses no part of its requests.
CREATE FUNCTION webhooks._check_tenants_change(s webhooks._subscription, changes jsonb) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    PERFORM webhooks._refuse(403, 'insufficient_access', format('Only the operator may change %s of this endpoint.', name))
    FROM jsonb_object_keys(changes) name
    WHERE name IN ('policy', 'timeout', 'maxAttempts', 'maxConcurrency', 'egressProfile')
          OR name IN ('url', 'oauth', 'headers', 'template', 'contentType', 'envelope') AND s.egress_profile IS NOT NULL;
END
$$;

-- Applies the request's members to an endpoint. `left_out` has values for members that the request lacks.
CREATE FUNCTION webhooks._change_endpoint(r webhooks._request, endpoint_id text, left_out jsonb) RETURNS json
    LANGUAGE plpgsql AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(endpoint_id);
    present jsonb := webhooks._endpoint_json(r, s.id)::jsonb;
    c jsonb;  -- the members that differ from the present ones
    new_uid text;
BEGIN
    c := webhooks._merge_names(r.fields, 'eventTypes', 'filterTypes', present -> 'eventTypes');
    c := webhooks._merge_names(c, 'throttleRate', 'rateLimit', present -> 'throttleRate');
    SELECT coalesce(jsonb_object_agg(key, value), '{}') INTO c FROM jsonb_each(left_out || c)
    WHERE value IS DISTINCT FROM present -> key AND NOT (key IN ('headers', 'secret') AND value = 'null');
    PERFORM webhooks._check_tenants_change(s, c) WHERE (r.token).tenant IS NOT NULL;
    -- A template that passed the check is equal as jsonb, but may hold anything in a repeated key.
    IF (r.token).tenant IS NOT NULL AND s.egress_profile IS NOT NULL THEN
        r.body := json '{}';
    END IF;

    UPDATE webhooks.subscriptions t SET
        url = coalesce(c ->> 'url', t.url),
        event_types = CASE WHEN c ? 'eventTypes' THEN coalesce(webhooks._texts(c -> 'eventTypes'), '{*}')
                           ELSE t.event_types END,
        channels = CASE WHEN c ? 'channels' THEN webhooks._texts(c -> 'channels') ELSE t.channels END,
        description = CASE WHEN c ? 'description' THEN nullif(c ->> 'description', '') ELSE t.description END,
        metadata = CASE WHEN c ? 'metadata' THEN nullif(c -> 'metadata', 'null') ELSE t.metadata END,
        rate_limit = CASE WHEN c ? 'throttleRate' THEN (c ->> 'throttleRate')::integer ELSE t.rate_limit END,
        rate_period = CASE WHEN c ? 'ratePeriod' THEN coalesce((c ->> 'ratePeriod')::float8, 1) * interval '1 second'
                           ELSE t.rate_period END,
        ordered = coalesce((c ->> 'ordered')::boolean, t.ordered),
        template = coalesce(r.body -> 'template', t.template),
        content_type = CASE WHEN c ? 'contentType' THEN c ->> 'contentType' ELSE t.content_type END,
        envelope = coalesce((c ->> 'envelope')::boolean, t.envelope),
        filter = coalesce(c -> 'filter', t.filter),
        max_concurrency = coalesce((c ->> 'maxConcurrency')::integer, t.max_concurrency),
        egress_profile = CASE WHEN c ? 'egressProfile' THEN c ->> 'egressProfile' ELSE t.egress_profile END
    WHERE t.id = s.id;
    -- Merely naming one of these in SET would stop it from following the policy.
    UPDATE webhooks.subscriptions SET policy = c ->> 'policy' WHERE id = s.id AND c ? 'policy';
    UPDATE webhooks.subscriptions SET timeout = (c ->> 'timeout')::float8 * interval '1 second'
    WHERE id = s.id AND c ? 'timeout';
    UPDATE webhooks.subscriptions SET max_attempts = (c ->> 'maxAttempts')::integer WHERE id = s.id AND c ? 'maxAttempts';

    IF c ? 'uid' THEN
        new_uid := webhooks._clean_name('uid', c ->> 'uid');
        IF (webhooks._endpoint_named(s.tenant, new_uid)).id <> s.id THEN
            PERFORM webhooks._refuse(409, 'conflict', 'Another endpoint of this application has this uid.');
        END IF;
        UPDATE webhooks._subscription SET uid = new_uid WHERE id = s.id;
        PERFORM webhooks._audit('update', s.tenant, s.id, NULL, jsonb_build_object('uid', ARRAY[s.uid, new_uid]));
    END IF;
    PERFORM webhooks.rotate(s.id, secret => c ->> 'secret') FROM webhooks._key k
    WHERE c ? 'secret' AND k.subscription_id = s.id AND k.expires_at IS NULL
          AND webhooks._holds_secret(k.secret, s.id, k.key_id, c ->> 'secret') IS NOT TRUE;
    PERFORM webhooks.set_headers(s.id, c -> 'headers') WHERE c ? 'headers';
    PERFORM webhooks.set_oauth(s.id, o ->> 'tokenUrl', o ->> 'clientId', o ->> 'clientSecret', o ->> 'scope', o ->> 'auth')
    FROM (SELECT c -> 'oauth') given (o) WHERE c ? 'oauth';
    PERFORM webhooks.pause(s.id) WHERE c -> 'disabled' = 'true';
    PERFORM webhooks.resume(s.id) WHERE c -> 'disabled' = 'false';
    RETURN webhooks._endpoint_json(r, s.id);
END
$$;

CREATE FUNCTION webhooks._api_list_endpoints(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    p webhooks._paging := webhooks._paging(r);
    rows refcursor;
BEGIN
    OPEN rows FOR EXECUTE format(
        'SELECT ARRAY[created_at::text], webhooks._endpoint_json($1, id) FROM webhooks._subscription
         WHERE tenant = $2 AND ($3 IS NULL OR created_at %s $3) ORDER BY created_at %s LIMIT $4 + 1',
        p.beyond, p.direction) USING r, r.tenant, p.key[1]::timestamptz, p.size;
    RETURN webhooks._page(p, rows);
END
$$;

CREATE FUNCTION webhooks._api_create_endpoint(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    types jsonb := webhooks._merge_names(r.fields, 'eventTypes', 'filterTypes', NULL) -> 'eventTypes';
    most CONSTANT integer := 100;
    s webhooks._subscription;
BEGIN
    -- Each endpoint multiplies the tenant's deliveries, so a customer has a limit even if the operator has set none.
    IF (r.token).tenant IS NOT NULL AND (SELECT max_subscriptions IS NULL FROM webhooks._tenant_settings(r.tenant))
       AND (SELECT count(*) FROM webhooks._subscription WHERE tenant = r.tenant) >= most THEN
        PERFORM webhooks._refuse(422, 'body', format('the application is at its limit of %s endpoints', most));
    END IF;
    r.fields := r.fields - ARRAY(SELECT key FROM jsonb_each(r.fields) WHERE value = 'null');
    PERFORM webhooks._check_tenants_change(s, r.fields) WHERE (r.token).tenant IS NOT NULL;
    s := webhooks._lock_subscription((webhooks.subscribe(
        r.fields ->> 'url', coalesce(webhooks._texts(types), '{*}'), r.tenant, r.fields ->> 'secret', 'svix',
        r.fields ->> 'egressProfile', resolve => false,
        -- Ids are shared by all tenants, so only the operator may choose one.
        id => CASE WHEN (r.token).tenant IS NULL THEN r.fields ->> 'id' END,
        -- A policy that the operator has chosen for the tenant comes first.
        policy => (SELECT 'patient' WHERE NOT EXISTS (SELECT FROM webhooks.tenants t
                                                      WHERE t.tenant IN (r.tenant, '*') AND t.policy IS NOT NULL)))).id);
    -- Svix takes a host that does not resolve yet, and so does this. One that leads to a forbidden address is refused.
    PERFORM webhooks._destination(s, 'try');
    r.fields := r.fields - '{url,secret}'::text[];
    RETURN webhooks._reply(201, webhooks._change_endpoint(r, s.id, '{"envelope": false}'));
END
$$;

CREATE FUNCTION webhooks._api_get_endpoint(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._reply(200, webhooks._endpoint_json(r, (webhooks._endpoint_of(r)).id));

-- Members that Svix lacks keep their values when they are left out, since its SDKs cannot send them.
CREATE FUNCTION webhooks._api_put_endpoint(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    s webhooks._subscription := webhooks._endpoint_named(r.tenant, r.path ->> 'endpoint_id');
BEGIN
    IF s.id IS NULL THEN
        r.fields := jsonb_build_object('uid', r.path -> 'endpoint_id') || r.fields;
        RETURN webhooks._api_create_endpoint(r);
    END IF;
    RETURN webhooks._reply(200, webhooks._change_endpoint(r, s.id, '{
        "uid": null, "description": "", "disabled": false, "eventTypes": null, "channels": null, "metadata": {},
        "throttleRate": null}'));
END
$$;

CREATE FUNCTION webhooks._api_patch_endpoint(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._reply(200, webhooks._change_endpoint(r, (webhooks._endpoint_of(r)).id, '{}'));

CREATE FUNCTION webhooks._api_delete_endpoint(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
BEGIN ATOMIC
    SELECT webhooks.unsubscribe((webhooks._endpoint_of(r)).id);
    SELECT webhooks._reply(204);
END;

CREATE FUNCTION webhooks._api_resume_endpoint(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
BEGIN ATOMIC
    SELECT webhooks.resume((webhooks._endpoint_of(r)).id, replay => coalesce((r).fields -> 'replay' = 'true', false));
    SELECT webhooks._api_get_endpoint(r);
END;

CREATE FUNCTION webhooks._api_verify_endpoint(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
BEGIN ATOMIC
    SELECT webhooks.verify((webhooks._endpoint_of(r)).id);
    SELECT webhooks._reply(202, '{}');
END;
