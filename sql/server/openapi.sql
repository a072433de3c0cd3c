-- The server's own OpenAPI document, made from the routes and the schemas.

CREATE FUNCTION webhooks._json_schema(spec text) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE
        WHEN spec LIKE '%!' THEN webhooks._json_schema(left(spec, -1))
        WHEN spec LIKE '%?' THEN jsonb_build_object('anyOf', ARRAY[webhooks._json_schema(left(spec, -1)), '{"type": "null"}'])
        WHEN spec LIKE '%[]' THEN jsonb_build_object('type', 'array', 'items', webhooks._json_schema(left(spec, -2)))
        WHEN spec LIKE '% page' THEN webhooks._object_schema(jsonb_build_object(
            'data', left(spec, -5) || '[]!', 'done', 'boolean!', 'iterator', 'string?', 'prevIterator', 'string?'))
        WHEN spec ~ '^[A-Z]' THEN jsonb_build_object('$ref', '#/components/schemas/' || spec)
        WHEN spec = 'time' THEN '{"type": "string", "format": "date-time"}'
        WHEN spec = 'map' THEN '{"type": "object", "additionalProperties": {"type": "string"}}'
        WHEN spec = 'any' THEN '{}'
        ELSE jsonb_build_object('type', spec) END;
END
$$;

CREATE FUNCTION webhooks._object_schema(members jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT jsonb_build_object('type', 'object',
                              'properties', coalesce(jsonb_object_agg(key, webhooks._json_schema(value)), '{}'),
                              'required', coalesce(jsonb_agg(key) FILTER (WHERE value LIKE '%!'), '[]'))
    FROM jsonb_each_text(members);
END;

CREATE FUNCTION webhooks._content(spec text) RETURNS jsonb LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN spec IS NOT NULL THEN jsonb_build_object(
        CASE spec WHEN 'string' THEN 'text/plain' ELSE 'application/json' END,
        jsonb_build_object('schema', webhooks._json_schema(spec))) END;

CREATE FUNCTION webhooks._operation(route webhooks._route, schemas jsonb) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'summary', route.summary, 'x-access', route.access,
        'security', CASE route.access WHEN 'public' THEN jsonb '[{}, {"token": []}]' END,
        'parameters', ARRAY(
            SELECT jsonb_build_object('name', name, 'in', place, 'required', place = 'path',
                                      'schema', webhooks._json_schema(spec))
            FROM (SELECT btrim(segment, '{}'), 'path', 'string' FROM unnest(route.segments) segment WHERE segment ^@ '{'
                  UNION ALL
                  SELECT key, 'query', value FROM jsonb_each_text(schemas -> route.query)
                  UNION ALL
                  SELECT 'idempotency-key', 'header', 'string' WHERE route.method = 'POST' AND route.access ^@ 'write'
            ) p (name, place, spec)),
        'requestBody', CASE WHEN route.body IS NOT NULL
                            THEN jsonb_build_object('content', webhooks._content(route.body)) END,
        'responses', (
            SELECT jsonb_object_agg(status, jsonb_build_object('description', meaning, 'content', webhooks._content(spec)))
            FROM (SELECT unnest(route.statuses)::text, 'The result', route.result
                  UNION ALL
                  VALUES ('422', 'A value is refused', 'ValidationError'), ('default', 'Any other error', 'Error')
            ) r (status, meaning, spec))));
END
$$;

-- It is immutable so that plans hold its result.
CREATE FUNCTION webhooks._api_document() RETURNS json LANGUAGE sql IMMUTABLE
    RETURN json_build_object(
        'openapi', '3.1.0', 'info', json '{"title": "webhooks_server", "version": "1"}', 'security', json '[{"token": []}]',
        'paths', (SELECT json_object_agg(path, operations ORDER BY path)
                  FROM (SELECT r.path, json_object_agg(lower(r.method), webhooks._operation(r, webhooks._schemas()))
                        FROM unnest(webhooks._routes()) r GROUP BY 1) p (path, operations)),
        'components', json_build_object(
            'securitySchemes', json '{"token": {"type": "http", "scheme": "bearer"}}',
            'schemas', (SELECT json_object_agg(key, webhooks._object_schema(value) ORDER BY key)
                        FROM jsonb_each(webhooks._schemas()) WHERE key NOT LIKE '%Query')));

CREATE FUNCTION webhooks._api_openapi(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
BEGIN
    RETURN webhooks._reply(200, webhooks._api_document());
END
$$;
