-- Event types, which are the catalogue.

-- The catalogue has one schema for a type, and Svix one for each version. The highest version is the catalogue's.
CREATE FUNCTION webhooks._latest_schema(schemas json) RETURNS json LANGUAGE sql IMMUTABLE
    RETURN (SELECT value FROM json_each(schemas) ORDER BY length(key) DESC, key DESC LIMIT 1);

-- A type with feature flags is hidden from a tenant's token that has none of them.
CREATE FUNCTION webhooks._visible_types(r webhooks._request) RETURNS SETOF webhooks.event_types LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT t.* FROM webhooks.event_types t LEFT JOIN webhooks._event_type_detail d USING (name)
    WHERE (r).token.tenant IS NULL OR d.feature_flags IS NULL OR d.feature_flags && (r).token.feature_flags;
END;

CREATE FUNCTION webhooks._event_type_of(r webhooks._request, wanted text) RETURNS webhooks.event_types
    LANGUAGE plpgsql AS $$
DECLARE
    t webhooks.event_types;
BEGIN
    SELECT * INTO t FROM webhooks._visible_types(r) v WHERE v.name = webhooks._trim(wanted);
    IF NOT FOUND THEN
        PERFORM webhooks._refuse(404, 'not_found', 'There is no such event type.');
    END IF;
    RETURN t;
END
$$;

CREATE FUNCTION webhooks._event_type_json(t webhooks.event_types, with_content boolean) RETURNS json
    LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN json_build_object(
        'name', t.name, 'description', coalesce(t.description, ''), 'archived', t.archived, 'deprecated', t.deprecated,
        -- The stored versions are out of date once the schema has been changed in SQL.
        'schemas', CASE WHEN NOT with_content OR t.schema IS NULL THEN NULL
                        WHEN webhooks._latest_schema(d.schemas)::text = t.schema::text THEN d.schemas
                        ELSE json_build_object('1', t.schema) END,
        'example', CASE WHEN with_content THEN t.example END,
        'groupName', d.group_name, 'featureFlags', d.feature_flags, 'featureFlag', d.feature_flags[1],
        'createdAt', webhooks._iso(coalesce(d.created_at, i.installed_at)),
        'updatedAt', webhooks._iso(coalesce(d.updated_at, i.installed_at)))
    FROM webhooks._installation i LEFT JOIN webhooks._event_type_detail d ON d.name = t.name;
END
$$;

-- Creates or changes a type. With `replace`, what the body leaves out is reset, but for the example, which Svix's SDKs
-- cannot send. Returns whether the type is new.
CREATE FUNCTION webhooks._save_event_type(type_name text, body json, replace boolean) RETURNS boolean
    LANGUAGE plpgsql AS $$
DECLARE
    f jsonb := body::jsonb;
    t webhooks.event_types;
    d webhooks._event_type_detail;
    is_new boolean;
BEGIN
    type_name := webhooks._trim(type_name);
    SELECT * INTO t FROM webhooks.event_types WHERE name = type_name FOR UPDATE;
    is_new := NOT FOUND;
    DELETE FROM webhooks._event_type_detail WHERE name = type_name RETURNING * INTO d;
    IF f ? 'featureFlag' AND f ->> 'featureFlags' IS NULL THEN
        f := jsonb_set(f, '{featureFlags}', to_jsonb(array_remove(ARRAY[f ->> 'featureFlag'], NULL)));
    END IF;
    IF replace THEN
        f := '{"archived": null, "deprecated": null, "schemas": null, "groupName": null, "featureFlags": null}' || f;
    END IF;
    IF f ? 'schemas' THEN
        d.schemas := (body ->> 'schemas')::json;
        t.schema := webhooks._latest_schema(d.schemas);
        t.example := coalesce(t.schema -> 'examples' -> 0, t.example);
        PERFORM webhooks._check_size('schemas', d.schemas::text, 1048576);
    END IF;
    t.example := CASE WHEN f ? 'example' THEN CASE WHEN f -> 'example' <> 'null' THEN body -> 'example' END
                      ELSE t.example END;
    t.description := coalesce(f ->> 'description', t.description);
    t.archived := coalesce(f -> 'archived' = 'true', t.archived);
    t.deprecated := coalesce(f -> 'deprecated' = 'true', t.deprecated);
    IF is_new THEN
        INSERT INTO webhooks.event_types VALUES (type_name, t.description, t.schema, t.example, t.deprecated, t.archived);
    ELSE
        UPDATE webhooks.event_types SET (description, schema, example, deprecated, archived) =
            (t.description, t.schema, t.example, t.deprecated, t.archived) WHERE name = type_name;
    END IF;
    PERFORM webhooks._check_text('group_name', f ->> 'groupName');
    INSERT INTO webhooks._event_type_detail VALUES (
        type_name, d.schemas, CASE WHEN f ? 'groupName' THEN f ->> 'groupName' ELSE d.group_name END,
        CASE WHEN f ? 'featureFlags'
             THEN webhooks._clean_list('feature_flags', nullif(webhooks._texts(f -> 'featureFlags'), '{}'), 1, 1000)
             ELSE d.feature_flags END,
        CASE WHEN is_new THEN now() ELSE coalesce(d.created_at, (SELECT installed_at FROM webhooks._installation)) END,
        now());
    RETURN is_new;
END
$$;

CREATE FUNCTION webhooks._event_type_reply(r webhooks._request, status integer, name text) RETURNS webhooks._response
    LANGUAGE sql RETURN webhooks._reply(status, webhooks._event_type_json(webhooks._event_type_of(r, name), true));

CREATE FUNCTION webhooks._api_list_event_types(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    p webhooks._paging := webhooks._paging(r, 'ascending');
    rows refcursor;
BEGIN
    OPEN rows FOR EXECUTE format(
        'SELECT ARRAY[t.name], webhooks._event_type_json(t, $2) FROM webhooks._visible_types($1) t
         WHERE ($3 OR NOT t.archived) AND ($4 IS NULL OR t.name %s $4) ORDER BY t.name %s LIMIT $5 + 1',
        p.beyond, p.direction)
    USING r, r.query @> '{"with_content": true}', r.query @> '{"include_archived": true}', p.key[1], p.size;
    RETURN webhooks._page(p, rows);
END
$$;

-- Creating an archived type brings it back.
CREATE FUNCTION webhooks._api_create_event_type(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM webhooks.event_types WHERE name = webhooks._trim(r.fields ->> 'name') AND NOT archived) THEN
        PERFORM webhooks._refuse(409, 'event_type_exists', 'There is already an event type of this name.');
    END IF;
    PERFORM webhooks._save_event_type(r.fields ->> 'name', r.body, replace => true);
    RETURN webhooks._event_type_reply(r, 201, r.fields ->> 'name');
END
$$;

CREATE FUNCTION webhooks._api_get_event_type(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._event_type_reply(r, 200, (r).path ->> 'event_type_name');

CREATE FUNCTION webhooks._api_put_event_type(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    is_new boolean := webhooks._save_event_type(r.path ->> 'event_type_name', r.body, replace => true);
BEGIN
    RETURN webhooks._event_type_reply(r, CASE WHEN is_new THEN 201 ELSE 200 END, r.path ->> 'event_type_name');
END
$$;

CREATE FUNCTION webhooks._api_patch_event_type(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
BEGIN ATOMIC
    SELECT webhooks._save_event_type((webhooks._event_type_of(r, (r).path ->> 'event_type_name')).name, (r).body, false);
    SELECT webhooks._api_get_event_type(r);
END;

CREATE FUNCTION webhooks._api_delete_event_type(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    type_name text := (webhooks._event_type_of(r, r.path ->> 'event_type_name')).name;
BEGIN
    IF r.query -> 'expunge' = 'true' THEN
        DELETE FROM webhooks.event_types WHERE name = type_name;
        DELETE FROM webhooks._event_type_detail WHERE name = type_name;
    ELSE
        PERFORM webhooks._save_event_type(type_name, '{"archived": true}', replace => false);
    END IF;
    RETURN webhooks._reply(204);
END
$$;

-- It sends only what the operator has listed, since a tenant's token must not publish.
CREATE FUNCTION webhooks._api_send_example(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    s webhooks._subscription := webhooks._endpoint_of(r);
    place integer := coalesce((r.fields ->> 'exampleIndex')::integer, 0);
    t webhooks.event_types;
    delivery_id text;
BEGIN
    t.name := webhooks._trim(r.fields ->> 'eventType');
    IF t.name NOT IN ('webhooks.test', 'svix.ping') THEN
        t := webhooks._event_type_of(r, t.name);
    END IF;
    IF place <> 0 AND t.schema -> 'examples' -> place IS NULL THEN
        PERFORM webhooks._refuse(422, 'body.exampleIndex', 'the type''s schema has no example at this index');
    END IF;
    delivery_id := webhooks.send_test(s.id, t.name, coalesce(CASE place WHEN 0 THEN t.example END,
                                                             t.schema -> 'examples' -> place, '{}'));
    RETURN webhooks._reply(200, webhooks._message_json(e, '{}'))
    FROM webhooks._message e WHERE e.at = ANY (webhooks._events_of(ARRAY[delivery_id]));
END
$$;

-- Follows a reference within the document, if `part` is one.
CREATE FUNCTION webhooks._resolved(document jsonb, part jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
    RETURN coalesce(document #> (string_to_array(part ->> '$ref', '/'))[2:], part);

-- A schema of an OpenAPI document, together with the components that it refers to.
CREATE FUNCTION webhooks._standalone_schema(document jsonb, schema jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    WITH RECURSIVE used (name, definition) AS (
        SELECT NULL::text, schema
        UNION
        SELECT found[1], document #> ARRAY['components', 'schemas', found[1]]
        FROM used, regexp_matches(definition::text, '"\$ref": "#/components/schemas/([^"/]+)', 'g') found
    )
    SELECT replace((schema || CASE WHEN count(*) = 0 THEN '{}'
                                   ELSE jsonb_build_object('definitions', coalesce(schema -> 'definitions', '{}')
                                                                          || jsonb_object_agg(name, definition)) END)::text,
                   '"$ref": "#/components/schemas/', '"$ref": "#/definitions/')::jsonb
    FROM used WHERE name IS NOT NULL;
END;

-- The webhooks of an OpenAPI document, each as the body that would create its event type.
CREATE FUNCTION webhooks._described_types(document jsonb) RETURNS SETOF jsonb LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT jsonb_build_object(
               'name', coalesce(operation ->> 'operationId', hook.key),
               'description', coalesce(operation ->> 'description', operation ->> 'summary', ''),
               'deprecated', operation @> '{"deprecated": true}', 'groupName', operation -> 'x-svix-group-name',
               'featureFlag', operation -> 'x-svix-feature-flag', 'featureFlags', operation -> 'x-svix-feature-flags',
               'example', content -> 'example',
               'schemas', CASE WHEN content ? 'schema' THEN jsonb_build_object('1', webhooks._standalone_schema(
                   document, webhooks._resolved(document, content -> 'schema'))) END)
           - CASE WHEN content ? 'example' THEN '' ELSE 'example' END
    FROM jsonb_each(coalesce(document -> 'webhooks', document -> 'x-webhooks')) hook,
         LATERAL (SELECT webhooks._resolved(document, hook.value) -> 'post') o (operation),
         LATERAL (SELECT webhooks._resolved(document, operation -> 'requestBody') #> '{content,application/json}') c (content)
    WHERE operation IS NOT NULL;
END;

CREATE FUNCTION webhooks._api_import_event_types(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    dry_run boolean := r.fields @> '{"dryRun": true}';
    document jsonb;
    types jsonb[];
    names text[];
BEGIN
    BEGIN
        document := coalesce(r.fields ->> 'spec', r.fields ->> 'specRaw')::jsonb;
    EXCEPTION WHEN data_exception THEN
        PERFORM webhooks._refuse(422, 'body.specRaw', 'specRaw must be JSON; convert a YAML document first');
    END;
    IF jsonb_typeof(coalesce(document -> 'webhooks', document -> 'x-webhooks')) IS DISTINCT FROM 'object' THEN
        PERFORM webhooks._refuse(422, 'body.spec', 'the document has neither webhooks nor x-webhooks');
    END IF;
    SELECT coalesce(array_agg(t), '{}'), coalesce(array_agg(t ->> 'name'), '{}') INTO types, names
    FROM webhooks._described_types(document) t;
    PERFORM webhooks._check_fields(t, 'EventTypeIn', 'body.spec') FROM unnest(types) t;
    IF NOT dry_run THEN
        PERFORM webhooks._save_event_type(t ->> 'name', t::json, replace => true) FROM unnest(types) t;
        UPDATE webhooks.event_types SET archived = true
        WHERE r.fields -> 'replaceAll' = 'true' AND NOT archived AND name <> ALL (names);
    END IF;
    RETURN webhooks._reply(200, json_build_object('data', json_build_object(
        'modified', names, 'to_modify', CASE WHEN dry_run THEN types END)));
END
$$;
