-- Writing the catalogue of event types, and publishing it as an OpenAPI document.

CREATE FUNCTION webhooks._check_event_type() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET webhooks_error.table_name = 'event_types' AS $$
BEGIN
    IF NOT webhooks._is_own_write(TG_TABLE_SCHEMA, TG_OP) THEN
        RETURN NEW;
    END IF;
    PERFORM webhooks._check_present('name', NEW.name), webhooks._check_present('deprecated', NEW.deprecated),
            webhooks._check_present('archived', NEW.archived);
    NEW.name := webhooks._trim(NEW.name);
    NEW.description := webhooks._optional(NEW.description);
    PERFORM webhooks._check_size('description', NEW.description, 65536),
            webhooks._check_size('schema', NEW.schema::text, 1048576),
            webhooks._check_size('example', NEW.example::text, 1048576),
            webhooks._check_text('name', NEW.name), webhooks._check_pattern(NEW.name, 'name');
    IF NEW.name LIKE '%*' THEN
        PERFORM webhooks._fail('22023', 'name must be one type, not a pattern', 'List each type by itself.', 'name');
    ELSIF NEW.name ^@ 'webhooks.' THEN
        PERFORM webhooks._fail('42939', 'types that start with "webhooks." are reserved',
                               'They need not be listed to be subscribed to.', 'name');
    END IF;
    IF json_typeof(NEW.schema) = 'null' THEN
        NEW.schema := NULL;
    ELSIF json_typeof(NEW.schema) NOT IN ('object', 'boolean') THEN
        PERFORM webhooks._fail('22023', 'schema must be a JSON Schema', 'For example {"type": "object"}.', 'schema');
    END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER check_row BEFORE INSERT OR UPDATE ON webhooks.event_types
    FOR EACH ROW EXECUTE FUNCTION webhooks._check_event_type();

CREATE TRIGGER audit_row AFTER INSERT OR UPDATE OR DELETE ON webhooks.event_types
    FOR EACH ROW EXECUTE FUNCTION webhooks._audit_write('', 'name');
CREATE TRIGGER audit_truncate AFTER TRUNCATE ON webhooks.event_types
    EXECUTE FUNCTION webhooks._audit_write('', 'name');
ALTER TABLE webhooks.event_types
    ENABLE ALWAYS TRIGGER check_row, ENABLE ALWAYS TRIGGER audit_row, ENABLE ALWAYS TRIGGER audit_truncate;

-- A reference such as #/$defs/line starts at the root of the document, unless the schema has an $id. Within a larger
-- document it must start at the schema's place.
CREATE FUNCTION webhooks._embedded_schema(schema json, place text) RETURNS json LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN schema -> '$id' IS NOT NULL THEN schema
                ELSE regexp_replace(schema::text, '("\$ref"\s*:\s*"#)(?=[/"]|\\/)', '\1' || place, 'g')::json END;

-- Leaves out the null members of this object alone, as a null in a schema or an example has a meaning.
CREATE FUNCTION webhooks._without_nulls(object json) RETURNS json LANGUAGE sql STABLE
    RETURN (SELECT json_object_agg(key, value) FROM json_each(object) WHERE json_typeof(value) <> 'null');

CREATE FUNCTION webhooks._openapi_operation(t webhooks.event_types) RETURNS json LANGUAGE sql STABLE
    RETURN webhooks._without_nulls(json_build_object(
        'operationId', t.name, 'summary', t.name, 'description', t.description,
        'deprecated', nullif(t.deprecated, false),
        'requestBody', json_build_object('required', true, 'content', json_build_object(
            'application/json', webhooks._without_nulls(json_build_object(
                'schema', json_build_object(
                    'type', 'object', 'required', json '["id", "type", "version", "timestamp", "data"]',
                    'properties', json_build_object(
                        'id', json '{"type": "string"}', 'type', json_build_object('type', 'string', 'const', t.name),
                        'version', json '{"type": "string"}',
                        'timestamp', json '{"type": "string", "format": "date-time"}',
                        'data', webhooks._embedded_schema(
                            coalesce(t.schema, '{}'),
                            '/webhooks/' || replace(t.name, '/', '~1')
                            || '/post/requestBody/content/application~1json/schema/properties/data'))),
                'example', CASE WHEN t.example IS NOT NULL THEN json_build_object(
                    'id', 'evt_example', 'type', t.name, 'version', '1', 'timestamp', '2025-01-01T00:00:00.000000Z',
                    'data', t.example) END)))),
        'responses', json '{"2XX": {"description": "The event was received."}}'));

CREATE OR REPLACE FUNCTION webhooks.openapi() RETURNS json
    LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN json_build_object(
        'openapi', '3.1.0', 'info', json '{"title": "Webhooks", "version": "1"}',
        'webhooks', (SELECT coalesce(json_object_agg(t.name, json_build_object('post', webhooks._openapi_operation(t))
                                                     ORDER BY t.name), '{}')
                     FROM webhooks.event_types t WHERE NOT t.archived));
COMMENT ON FUNCTION webhooks.openapi IS 'The catalogue of event types as an OpenAPI 3.1 document';
