-- What webhooks_server calls. A request's parts arrive as bytes, so that text which the database cannot hold is
-- answered like any other mistake. `token` is the SHA-256 of the bearer token, which never reaches the database.

-- One row if the token is good. The server uses it to choose the limits of a request before it reads the body.
CREATE FUNCTION webhooks._identify(token bytea) RETURNS TABLE (tenant text)
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT t.tenant FROM webhooks._live_token t WHERE t.hash = token;
END;

-- The server starts each transaction with this. Payloads and secrets are parameters of its statements, which PostgreSQL
-- would write to its log with any statement that is slow or fails. Only a superuser may turn that off.
CREATE FUNCTION webhooks._hide_parameters() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config('log_parameter_max_length', '0', true), set_config('log_parameter_max_length_on_error', '0', true);
END
$$;

CREATE FUNCTION webhooks._decoded(parts bytea[]) RETURNS text[] LANGUAGE sql STABLE
    RETURN ARRAY(SELECT convert_from(part, 'UTF8') FROM unnest(parts) part);

CREATE FUNCTION webhooks._route_for(wanted_method text, parts text[]) RETURNS webhooks._route LANGUAGE plpgsql AS $$
DECLARE
    -- An escaped slash within a segment must not look like the end of one.
    wanted text := '/' || translate(array_to_string(parts, chr(1)), '/' || chr(1), chr(1) || '/');
    route webhooks._route;
BEGIN
    SELECT * INTO route FROM unnest(webhooks._routes()) r
    WHERE r.method = CASE wanted_method WHEN 'HEAD' THEN 'GET' ELSE wanted_method END
          AND cardinality(r.segments) = cardinality(parts) AND wanted LIKE r.pattern;
    IF NOT FOUND AND parts[1:4] = '{api,v1,api,v1}' THEN
        PERFORM webhooks._refuse(404, 'not_found', 'The path has /api/v1 twice. Leave it out of the SDK''s serverUrl.');
    ELSIF NOT FOUND AND parts[1] = 'api' THEN
        PERFORM webhooks._refuse(501, 'not_implemented',
                                 'This server does not have this operation. /api/v1/openapi.json lists those it has.');
    ELSIF NOT FOUND THEN
        PERFORM webhooks._refuse(404, 'not_found', 'There is nothing at this path. The API is under /api/v1, and the portal at /portal.');
    END IF;
    RETURN route;
END
$$;

-- Raises unless the token has this access. From here on the transaction acts under its name and for its tenant.
CREATE FUNCTION webhooks._authorize(token bytea, access text) RETURNS webhooks._token LANGUAGE plpgsql AS $$
DECLARE
    t webhooks._token;
BEGIN
    SELECT * INTO t FROM webhooks._live_token WHERE hash = token;
    IF NOT FOUND AND access <> 'public' THEN
        PERFORM webhooks._refuse(401, 'authentication_failed', 'The token is missing, wrong, expired or revoked.');
    ELSIF access LIKE '%all' AND t.tenant IS NOT NULL THEN
        PERFORM webhooks._refuse(403, 'insufficient_access', 'This needs a token for all applications.');
    ELSIF access LIKE 'write%' AND t.read_only THEN
        PERFORM webhooks._refuse(403, 'insufficient_access', 'This token is read-only.');
    END IF;
    PERFORM set_config('webhooks.actor', coalesce(t.name, ''), true),
            set_config('webhooks.tenant', coalesce(t.tenant, ''), true);
    RETURN t;
END
$$;

CREATE FUNCTION webhooks._read_body(INOUT r webhooks._request, body bytea, payload bytea) LANGUAGE plpgsql AS $$
DECLARE
    huge CONSTANT text := '\d[eE][+-]?0*[1-9]\d{3}';
    detail text;
BEGIN
    r.body := coalesce(nullif(convert_from(body, 'UTF8'), ''), '{}')::json;
    -- jsonb writes out every digit, so a small body of numbers like 1e131071 would take a gigabyte. Strings do not count.
    IF r.body::text ~ huge AND regexp_replace(r.body::text, '"(?:[^"\\]|\\.)*"', '', 'g') ~ huge THEN
        PERFORM webhooks._refuse(422, 'body', 'the exponent of a number must be below 1000');
    END IF;
    r.fields := r.body::jsonb;
    r.payload := coalesce(nullif(convert_from(payload, 'UTF8'), '')::json, r.body -> 'payload');
EXCEPTION WHEN data_exception THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    PERFORM webhooks._refuse(422, 'body', 'the body must be JSON in UTF-8: ' || left(coalesce(nullif(detail, ''), SQLERRM), 200));
END
$$;

-- Finds the application of the path, and narrows the transaction to it. Another tenant's is as unknown as a missing one.
CREATE FUNCTION webhooks._enter_application(r webhooks._request, route webhooks._route) RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    tenant text := webhooks._tenant_named(r.path ->> 'app_id');
BEGIN
    IF tenant IS NULL AND r.fields ->> 'application' IS NOT NULL AND webhooks._schemas() -> route.body ? 'application' THEN
        tenant := webhooks._ensure_application(r.path ->> 'app_id', r.fields -> 'application');
    END IF;
    IF tenant IS NULL AND route.handler = 'put_application' THEN
        RETURN NULL;
    ELSIF tenant IS NULL OR NOT webhooks._sees(tenant) THEN
        PERFORM webhooks._refuse(404, 'not_found', 'There is no such application.');
    END IF;
    RETURN set_config('webhooks.tenant', tenant, true);
END
$$;

CREATE FUNCTION webhooks._handle(r webhooks._request, handler text) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    status integer;
    content_type text;
    body text;
BEGIN
    EXECUTE format('SELECT * FROM webhooks.%I($1)', '_api_' || handler) INTO status, content_type, body USING r;
    -- A handler's last query finds nothing if another transaction has just deleted what an earlier one found.
    IF body IS NULL AND status IS DISTINCT FROM 204 THEN
        PERFORM webhooks._refuse(404, 'not_found', 'What the request names is no longer there.');
    END IF;
    RETURN (status, content_type, body);
END
$$;

-- A key belongs to one token and one path.
CREATE FUNCTION webhooks._idempotency_key(token bytea, path bytea[], given bytea) RETURNS uuid LANGUAGE sql STABLE
    RETURN CASE WHEN given <> '' THEN webhooks._claim_key(token || array_send(path), given) END;

-- Handles the first request with this key, and gives its response to every later one. A concurrent repeat waits at the
-- insert until the first has committed. An error rolls the claim back, so the request can be corrected and sent again.
CREATE FUNCTION webhooks._handle_once(r webhooks._request, handler text, wanted uuid) RETURNS webhooks._response
    LANGUAGE plpgsql AS $$
DECLARE
    answer webhooks._response;
    earlier webhooks._claim;
    kept text;
BEGIN
    INSERT INTO webhooks._claim AS c (key, expires_at) VALUES (wanted, now() + interval '12 hours')
    ON CONFLICT (key) DO UPDATE SET key = c.key RETURNING * INTO earlier;
    -- Of a message only the id is kept, so that erasing its payload leaves no copy. A portal link is a secret.
    IF earlier.status IS NULL THEN
        answer := webhooks._handle(r, handler);
        UPDATE webhooks._claim SET status = answer.status, response = CASE handler
            WHEN 'create_message' THEN convert_to(substring(left(answer.body, 100) FROM '"id" : "(\w+)"'), 'UTF8')
            WHEN 'create_portal_access' THEN webhooks._seal(answer.body, '', wanted::text)
            ELSE convert_to(answer.body, 'UTF8') END
        WHERE key = wanted;
        RETURN answer;
    END IF;
    kept := CASE handler WHEN 'create_portal_access' THEN webhooks._opened(earlier.response, '', wanted::text)
                         ELSE convert_from(earlier.response, 'UTF8') END;
    IF handler = 'create_message' THEN
        r.path := jsonb_build_object('msg_id', kept);
        kept := (webhooks._api_get_message(r)).body;
    END IF;
    RETURN webhooks._reply(earlier.status, kept::json);
END
$$;

-- The member of a request that stands for an argument or column of the SQL API.
CREATE FUNCTION webhooks._member_name(sql_name text, handler text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN coalesce(
        CASE WHEN handler = 'rotate_secret' AND sql_name = 'secret' THEN 'key'
             WHEN handler = 'create_message' AND sql_name = 'id' THEN 'eventId' END,
        jsonb '{"type": "eventType", "rate_limit": "throttleRate", "overlap": "gracePeriodSeconds",
                "schema": "schemas", "token_url": "oauth.tokenUrl", "client_id": "oauth.clientId", "auth": "oauth.auth",
                "client_secret": "oauth.clientSecret", "scope": "oauth.scope"}' ->> sql_name,
        left(sql_name, 1) || substr(replace(initcap(sql_name), '_', ''), 2));

-- Turns an error into one of Svix's two shapes. The extension's own errors have a hint, and a message that is meant for
-- customers. PostgreSQL's messages are passed on only where they are about a value of the request.
CREATE FUNCTION webhooks._error_response(state text, message text, hint text, at_fault text, handler text,
                                         for_operator boolean) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    status integer := CASE
        WHEN state ^@ 'WH' THEN substr(state, 3)::integer
        WHEN state = '42704' AND at_fault IN ('subscription_id', 'event_id', 'delivery_id', 'name') THEN 404
        WHEN state = '54000' AND at_fault = 'payload' THEN 413
        WHEN state = '23505' THEN 409
        WHEN state = '42501' THEN 403
        WHEN state = '55000' THEN 503  -- It may name an argument, but speaks of the operator's keys and controls.
        WHEN state ^@ '22' OR at_fault <> '' OR state = '54001' THEN 422
        WHEN left(state, 2) IN ('25', '40', '53', '55', '57', '58', 'F0') THEN 503
        ELSE 500 END;
    code text := jsonb '{"403": "insufficient_access", "404": "not_found", "409": "conflict", "413": "payload_too_large",
                         "500": "server_error", "503": "unavailable"}' ->> status::text;
    place text := concat_ws('.', 'body', nullif(webhooks._member_name(at_fault, handler), ''));
BEGIN
    IF state ^@ 'WH' THEN
        code := at_fault;
        place := at_fault;
    ELSIF state = '23505' AND hint = '' THEN
        message := 'Another request has just taken this name.';
    ELSIF state = '57014' THEN
        message := 'The request took too long. Ask for a shorter range of time.';
    ELSIF status >= 500 AND NOT for_operator THEN
        message := 'The server cannot do this at the moment.';
    END IF;
    RETURN webhooks._reply(status, json_strip_nulls(json_build_object(
        'code', CASE WHEN status <> 422 THEN code END,
        'detail', CASE WHEN status <> 422 THEN to_json(message)
                       ELSE json_build_array(json_build_object('loc', string_to_array(place, '.'), 'msg', message,
                                                               'type', 'value_error')) END,
        'hint', CASE WHEN for_operator THEN nullif(hint, '') END)));
END
$$;

-- Answers one request. `fault` is for the server's log, and is null unless the error was not the client's.
CREATE FUNCTION webhooks._serve(token bytea, method text, path bytea[], query bytea[], idempotency_key bytea,
                                public_url text, request_body bytea, payload bytea,
                                OUT status integer, OUT content_type text, OUT body text, OUT fault text)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET TimeZone = 'UTC'
    SET DateStyle = 'ISO, YMD' SET max_parallel_workers_per_gather = 0 SET client_min_messages = error AS $$
DECLARE
    parts text[];
    route webhooks._route;
    r webhooks._request;
    key uuid := webhooks._idempotency_key(token, path, idempotency_key);
    answer webhooks._response;
    hint text;
    at_fault text;
BEGIN
    BEGIN
        parts := webhooks._decoded(path);
        route := webhooks._route_for(method, parts);
        r.token := webhooks._authorize(token, route.access);
        r.tenant := (r.token).tenant;
        r.public_url := public_url;
        r.path := (SELECT coalesce(jsonb_object_agg(btrim(name, '{}'), value), '{}')
                   FROM unnest(route.segments, parts) p (name, value) WHERE name ^@ '{');
        r.query := CASE WHEN route.query IS NULL THEN '{}' ELSE webhooks._typed_query(webhooks._decoded(query), route.query) END;
        IF route.body IS NOT NULL THEN
            r := webhooks._read_body(r, request_body, payload);
            PERFORM webhooks._check_fields(r.fields, route.body, 'body');
        END IF;
        IF r.path ? 'app_id' THEN
            r.tenant := webhooks._enter_application(r, route);
        END IF;
        answer := CASE WHEN key IS NOT NULL AND method = 'POST' AND route.access ^@ 'write'
                       THEN webhooks._handle_once(r, route.handler, key) ELSE webhooks._handle(r, route.handler) END;
    EXCEPTION WHEN OTHERS OR query_canceled THEN
        GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT, at_fault = COLUMN_NAME;
        answer := webhooks._error_response(SQLSTATE, SQLERRM, hint, at_fault, route.handler,
                                           (r.token).name IS NOT NULL AND (r.token).tenant IS NULL);
        IF answer.status IN (500, 503) THEN
            fault := format('%s %s: %s (%s)', route.method, route.path, SQLERRM, SQLSTATE);
        END IF;
    END;
    status := answer.status;
    content_type := answer.content_type;
    body := answer.body;
END
$$;

-- Creates many messages for one token at a fraction of the cost of _serve, and returns their responses. If any of them
-- would not get a plain 202 it does nothing and returns null, and the server then gives each to _serve.
--
-- It claims event ids before idempotency keys, and _serve the other way round. So it gives up a wait long before the two
-- could be found in a deadlock.
CREATE FUNCTION webhooks._serve_messages(token bytea, applications bytea[], queries bytea[], idempotency_keys bytea[],
                                         bodies bytea[], payloads bytea[]) RETURNS text[]
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET TimeZone = 'UTC'
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET lock_timeout = '100ms' AS $$
DECLARE
    batch record;
    published record;
BEGIN
    PERFORM webhooks._authorize(token, 'write_all');
    SELECT array_agg(webhooks._tenant_named(convert_from(application, 'UTF8'))) AS tenants, array_agg(fields) AS messages,
           array_agg(convert_from(payload, 'UTF8')::json) AS payloads,
           array_agg(CASE query WHEN 'with_content=false' THEN jsonb '{"with_content": false}' ELSE '{}' END) AS queries,
           bool_and(query IN ('', 'with_content=true', 'with_content=false') AND NOT EXISTS (
               SELECT FROM webhooks._misfits(fields, webhooks._schemas() -> 'MessageIn'))) AS is_plain
    INTO batch
    FROM (SELECT *, convert_from(body, 'UTF8')::jsonb AS fields
          FROM unnest(applications, queries, bodies, payloads) m (application, query, body, payload) OFFSET 0) parsed;
    IF NOT batch.is_plain THEN
        RETURN NULL;
    END IF;
    published := webhooks._publish(batch.tenants, batch.messages, batch.payloads, batch.queries);
    INSERT INTO webhooks._claim (key, expires_at, status, response)
    SELECT webhooks._idempotency_key(token, ARRAY['api', 'v1', 'app', application, 'msg'], given),
           now() + interval '12 hours', 202, convert_to(id, 'UTF8')
    FROM unnest(applications, idempotency_keys, published.ids) m (application, given, id) WHERE given <> '' ORDER BY 1;
    RETURN published.responses;
EXCEPTION WHEN OTHERS THEN
    RETURN NULL;
END
$$;
