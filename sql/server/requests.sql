-- What a handler is given and what it returns, and the checks that come before it.

CREATE TYPE webhooks._request AS (
    token webhooks._token,
    tenant text COLLATE "C",  -- of the application in the path, or else of the token
    path jsonb,  -- the path's parameters
    query jsonb,  -- with the types of the route's schema
    body json,  -- for members whose order and spelling matter
    fields jsonb,  -- the same, for all others
    payload json,
    public_url text
);

CREATE TYPE webhooks._response AS (status integer, content_type text, body text);

CREATE FUNCTION webhooks._reply(status integer, body json DEFAULT NULL) RETURNS webhooks._response LANGUAGE sql STABLE
    RETURN ROW(status, CASE WHEN body IS NOT NULL THEN 'application/json' END, body::text)::webhooks._response;

-- Ends the request with this status. For 422, `code` is where the fault lies, such as query.limit.
CREATE FUNCTION webhooks._refuse(status integer, code text, detail text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING ERRCODE = 'WH' || status, MESSAGE = detail, COLUMN = code;
END
$$;

-- The SDKs keep milliseconds, so a time that they send back compares as the one they were given.
CREATE FUNCTION webhooks._iso(moment timestamptz) RETURNS text LANGUAGE sql STABLE
    RETURN to_char(moment, 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"');

-- Null for anything but a JSON array.
CREATE FUNCTION webhooks._texts(list jsonb) RETURNS text[] LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF jsonb_typeof(list) <> 'array' THEN
        RETURN NULL;
    END IF;
    RETURN ARRAY(SELECT jsonb_array_elements_text(list));
END
$$;

-- The members of two objects, neither of them empty. It goes through text, which leaves payloads as they are.
CREATE FUNCTION webhooks._joined(a json, b json) RETURNS json LANGUAGE sql IMMUTABLE
    RETURN (left(a::text, -1) || ', ' || substr(b::text, 2))::json;

-- Some members have two names, one for each line of the SDK. This moves the value to `name`. A client that returns what
-- it has read sends both, and then the one that differs from the present value counts.
CREATE FUNCTION webhooks._merge_names(fields jsonb, name text, other_name text, present jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN fields ? other_name AND coalesce(fields -> name IN ('null', present), true)
                     AND (NOT fields ? name OR fields -> other_name NOT IN ('null', coalesce(present, 'null')))
                THEN jsonb_set(fields, ARRAY[name], fields -> other_name) ELSE fields END - other_name;

CREATE FUNCTION webhooks._is_time(value text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN value ~* '^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d(:?\d\d)?)?)?$';

-- Whether a value that is not null has a type of schemas.sql. Only lists of strings occur in requests.
CREATE FUNCTION webhooks._has_type(value jsonb, type text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN type IN ('string', 'object', 'boolean', 'number') THEN jsonb_typeof(value) = type
                WHEN type = 'string[]'
                    THEN jsonb_typeof(value) = 'array' AND NOT value @? 'strict $[*] ? (@.type() != "string")'
                WHEN type = 'map' THEN jsonb_typeof(value) = 'object' AND NOT value @? 'strict $.* ? (@.type() != "string")'
                WHEN type = 'integer' THEN value::text ~ '^-?\d{1,9}$'
                WHEN type = 'time' THEN webhooks._is_time(value #>> '{}')
                ELSE type = 'any' OR jsonb_typeof(value) = 'object' END;

-- The members of `fields` that break the schema. Members that it does not know are ignored, as later SDKs add some.
CREATE FUNCTION webhooks._misfits(fields jsonb, schema jsonb) RETURNS TABLE (name text, spec text)
    LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT key, value FROM jsonb_each_text(schema)
    WHERE CASE WHEN NOT fields ? key THEN value LIKE '%!'
               WHEN fields -> key = 'null' THEN value NOT LIKE '%?' AND value <> 'any'
               ELSE NOT webhooks._has_type(fields -> key, rtrim(value, '!?')) END;
END;

CREATE FUNCTION webhooks._check_fields(fields jsonb, schema_name text, place text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    schema jsonb := webhooks._schemas() -> schema_name;
BEGIN
    IF jsonb_typeof(fields) <> 'object' THEN
        PERFORM webhooks._refuse(422, place, 'the body must be a JSON object');
    END IF;
    PERFORM webhooks._refuse(422, place || '.' || name, name || CASE
        WHEN NOT fields ? name THEN ' is required'
        ELSE ' must be ' || coalesce(jsonb '{
            "string": "a string", "integer": "a whole number of up to nine digits", "number": "a number",
            "boolean": "true or false", "time": "a time such as 2025-01-31T12:00:00Z", "map": "an object of strings",
            "string[]": "a list of strings"}' ->> rtrim(spec, '!?'), 'an object') END)
    FROM webhooks._misfits(fields, schema);
    PERFORM webhooks._check_fields(fields -> key, rtrim(value, '!?'), place || '.' || key)
    FROM jsonb_each_text(schema) WHERE value ~ '^[A-Z]' AND fields -> key <> 'null';
END
$$;

-- Gives the query's values the types of the schema. A list may be repeated, numbered or separated by commas.
CREATE FUNCTION webhooks._typed_query(pairs text[], schema_name text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    typed jsonb := jsonb '{}';
    name text;
    value text;
BEGIN
    FOR i IN 1..cardinality(pairs) BY 2 LOOP
        name := split_part(pairs[i], '[', 1);
        value := webhooks._optional(pairs[i + 1]);
        CONTINUE WHEN value IS NULL OR NOT webhooks._schemas() -> schema_name ? name;
        typed := jsonb_set(typed, ARRAY[name], CASE webhooks._schemas() -> schema_name ->> name
            WHEN 'string[]' THEN coalesce(typed -> name, '[]') || to_jsonb(regexp_split_to_array(value, '\s*,\s*'))
            WHEN 'integer' THEN CASE WHEN value ~ '^\d{1,9}$' THEN to_jsonb(value::integer) ELSE to_jsonb(value) END
            WHEN 'boolean' THEN CASE WHEN value ~* '^(true|false|1|0)$' THEN to_jsonb(value::boolean)
                                     ELSE to_jsonb(value) END
            -- The plus of a time zone arrives as a space unless it was escaped.
            WHEN 'time' THEN to_jsonb(regexp_replace(value, '(:\d\d(\.\d+)?) (?=\d)', '\1+'))
            ELSE to_jsonb(value) END);
    END LOOP;
    PERFORM webhooks._check_fields(typed, schema_name, 'query');
    RETURN typed;
END
$$;
