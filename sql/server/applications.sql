-- Applications, which are tenants.

-- With = ANY, only the index that starts with the tenant gives this order. With =, the planner may go by time instead,
-- and for a quiet tenant read all that the others have published since.
CREATE FUNCTION webhooks._last_relayed(of_tenant text) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce((SELECT at FROM webhooks._event WHERE tenant = ANY (ARRAY[of_tenant])
                     ORDER BY tenant DESC, at DESC LIMIT 1), '-infinity');
END
$$;

-- Null unless the tenant is an application. One that the API has not made is one while anything belongs to it.
CREATE FUNCTION webhooks._application_for(of_tenant text) RETURNS webhooks._application
    LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    a webhooks._application;
    since timestamptz;
BEGIN
    SELECT * INTO a FROM webhooks._application WHERE tenant = of_tenant;
    IF FOUND AND a.deleted_at IS NULL THEN
        RETURN a;
    END IF;
    since := coalesce(a.deleted_at, '-infinity');
    IF of_tenant IN ('*', 'webhooks.system') OR NOT (
           EXISTS (SELECT FROM webhooks._subscription WHERE tenant = of_tenant)
           OR EXISTS (SELECT FROM webhooks.tenants WHERE tenant = of_tenant AND a.deleted_at IS NULL)
           OR webhooks._last_relayed(of_tenant) > since
           OR EXISTS (SELECT FROM webhooks.outbox WHERE tenant = of_tenant)
           OR EXISTS (SELECT FROM webhooks._live_token
                      WHERE tenant = of_tenant AND tenant = current_setting('webhooks.tenant'))) THEN
        RETURN NULL;
    END IF;
    since := coalesce(a.deleted_at, (SELECT installed_at FROM webhooks._installation));
    RETURN ROW(of_tenant, of_tenant, of_tenant, of_tenant, '{}', since, since, NULL)::webhooks._application;
END
$$;

-- The tenant of the application with this id or uid, or null.
CREATE FUNCTION webhooks._tenant_named(wanted text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    found_tenant text;
    a webhooks._application;
BEGIN
    SELECT tenant INTO found_tenant FROM webhooks._application WHERE (id = wanted OR uid = wanted) AND deleted_at IS NULL;
    IF FOUND THEN
        RETURN found_tenant;
    END IF;
    a := webhooks._application_for(wanted);
    -- A tenant that was made in SQL may have spaces at its ends, so they count as a slip only now.
    RETURN CASE WHEN a.id = wanted THEN a.tenant
                WHEN wanted <> webhooks._trim(wanted) THEN webhooks._tenant_named(webhooks._trim(wanted)) END;
END
$$;

-- It is volatile, so that it sees what a call in its own argument has written.
CREATE FUNCTION webhooks._application_json(a webhooks._application) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    rate integer := ceil(t.rate_limit / extract(epoch FROM coalesce(t.rate_period, d.rate_period)))
                    FROM webhooks.tenants t, webhooks._tenant_defaults d WHERE t.tenant = a.tenant;
BEGIN
    RETURN json_build_object(
        'id', a.id, 'uid', a.uid, 'name', a.name, 'metadata', a.metadata, 'throttleRate', rate, 'rateLimit', rate,
        'createdAt', webhooks._iso(a.created_at), 'updatedAt', webhooks._iso(a.updated_at), 'tenant', a.tenant);
END
$$;

-- The tenants' table concerns all tenants, so the transaction is widened for the write.
CREATE FUNCTION webhooks._set_tenant_rate(of_tenant text, rate integer) RETURNS void
    LANGUAGE plpgsql SET webhooks.tenant = '' AS $$
BEGIN
    INSERT INTO webhooks.tenants (tenant, rate_limit, rate_period)
    VALUES (of_tenant, rate, CASE WHEN rate IS NOT NULL THEN interval '1 second' END)
    ON CONFLICT (tenant) DO UPDATE SET rate_limit = excluded.rate_limit, rate_period = excluded.rate_period;
END
$$;

-- Changes to applications take turns, as an id, a uid and a tenant's name must all lead to one of them.
CREATE FUNCTION webhooks._lock_applications() RETURNS void LANGUAGE sql
    RETURN pg_advisory_xact_lock('webhooks._application'::regclass::oid::integer, 0);

-- Applies the members of `fields` to an application, or with a null tenant makes one. Returns it as it is now.
CREATE FUNCTION webhooks._save_application(of_tenant text, fields jsonb) RETURNS webhooks._application
    LANGUAGE plpgsql AS $$
DECLARE
    was webhooks._application;
    a webhooks._application;
    rate jsonb;
BEGIN
    PERFORM webhooks._lock_applications();
    was := webhooks._application_for(of_tenant);
    a := was;
    IF fields ? 'uid' THEN
        a.uid := CASE WHEN fields ->> 'uid' = was.uid THEN was.uid ELSE webhooks._clean_name('uid', fields ->> 'uid') END;
    END IF;
    a.id := coalesce(a.id, webhooks._clean_name('id', fields ->> 'id'), webhooks._new_id('app_'));
    -- The name of another's tenant stays taken after its uid has changed. Otherwise an event that is published in SQL
    -- for the new holder of the uid would reach the old one.
    PERFORM webhooks._refuse(409, 'conflict', 'Another application has this uid or id, or was created with it.')
    FROM unnest(ARRAY[nullif(a.uid, was.uid), nullif(a.id, was.id)]) wanted
    WHERE wanted = 'webhooks.system'
          OR coalesce(webhooks._tenant_named(wanted), (webhooks._application_for(wanted)).tenant) <> coalesce(of_tenant, '');
    a.tenant := coalesce(of_tenant, a.uid, a.id);
    a.name := coalesce(webhooks._trim(fields ->> 'name'), a.name);
    a.metadata := coalesce(nullif(coalesce(fields -> 'metadata', a.metadata), 'null'), '{}');
    a.created_at := coalesce(a.created_at, now());
    a.updated_at := now();
    PERFORM webhooks._require_tenant(a.tenant), webhooks._check_text('name', a.name),
            webhooks._check_size('metadata', a.metadata::text, 65536);
    DELETE FROM webhooks._application WHERE tenant = a.tenant;
    INSERT INTO webhooks._application VALUES (a.*);

    rate := webhooks._application_json(a)::jsonb -> 'throttleRate';
    fields := webhooks._merge_names(fields, 'throttleRate', 'rateLimit', rate);
    IF fields -> 'throttleRate' <> rate THEN
        PERFORM webhooks._set_tenant_rate(a.tenant, (fields ->> 'throttleRate')::integer);
    END IF;
    PERFORM webhooks._audit(CASE WHEN of_tenant IS NULL THEN 'application.create' ELSE 'application.update' END,
                            a.tenant, NULL, NULL,
                            webhooks._differences(to_jsonb(was), to_jsonb(a), '{name,metadata}')
                            - '{created_at,updated_at}'::text[]);
    RETURN a;
END
$$;

-- For a request that brings the application of its path along. Returns the tenant.
CREATE FUNCTION webhooks._ensure_application(app_id text, fields jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF webhooks._trim(fields ->> 'uid') IS DISTINCT FROM webhooks._trim(app_id) THEN
        PERFORM webhooks._refuse(422, 'body.application.uid', 'uid must be the one in the path');
    END IF;
    PERFORM webhooks._lock_applications();
    RETURN coalesce(webhooks._tenant_named(app_id), (webhooks._save_application(NULL, fields)).tenant);
END
$$;

CREATE VIEW webhooks._known_tenant AS
SELECT tenant FROM webhooks._application
UNION ALL SELECT tenant FROM webhooks._subscription
UNION ALL SELECT tenant FROM webhooks.tenants
UNION ALL SELECT tenant FROM webhooks._event
UNION ALL SELECT tenant FROM webhooks.outbox;

-- Finds each next tenant by one step in the indexes, so a page costs the same however many events there are.
CREATE FUNCTION webhooks._applications(p webhooks._paging) RETURNS SETOF webhooks._application
    LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    name text COLLATE "C" := coalesce(p.key[1], CASE p.direction WHEN 'ASC' THEN '' END);
    listed integer := 0;
    a webhooks._application;
BEGIN
    WHILE listed <= p.size LOOP
        IF p.direction = 'ASC' THEN
            name := (SELECT min(t.tenant) FROM webhooks._known_tenant t WHERE t.tenant > name);
        ELSIF name IS NULL THEN
            name := (SELECT max(t.tenant) FROM webhooks._known_tenant t);
        ELSE
            name := (SELECT max(t.tenant) FROM webhooks._known_tenant t WHERE t.tenant < name);
        END IF;
        EXIT WHEN name IS NULL;
        a := webhooks._application_for(name);
        CONTINUE WHEN a.tenant IS NULL OR NOT webhooks._sees(name);
        RETURN NEXT a;
        listed := listed + 1;
    END LOOP;
END
$$;

CREATE FUNCTION webhooks._api_list_applications(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    p webhooks._paging := webhooks._paging(r, 'ascending');
    rows refcursor;
BEGIN
    OPEN rows FOR SELECT ARRAY[a.tenant], webhooks._application_json(a) FROM webhooks._applications(p) a;
    RETURN webhooks._page(p, rows);
END
$$;

CREATE FUNCTION webhooks._api_create_application(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
BEGIN
    IF r.query -> 'get_if_exists' = 'true' THEN
        PERFORM webhooks._lock_applications();
        r.tenant := webhooks._tenant_named(webhooks._trim(r.fields ->> 'uid'));
    END IF;
    IF r.tenant IS NOT NULL THEN
        RETURN webhooks._reply(200, webhooks._application_json(webhooks._application_for(r.tenant)));
    END IF;
    RETURN webhooks._reply(201, webhooks._application_json(webhooks._save_application(NULL, r.fields)));
END
$$;

CREATE FUNCTION webhooks._api_get_application(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._reply(200, webhooks._application_json(webhooks._application_for((r).tenant)));

CREATE FUNCTION webhooks._api_put_application(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
BEGIN
    PERFORM webhooks._lock_applications();
    r.tenant := webhooks._tenant_named(r.path ->> 'app_id');
    RETURN webhooks._reply(CASE WHEN r.tenant IS NULL THEN 201 ELSE 200 END, webhooks._application_json(
        webhooks._save_application(r.tenant, jsonb_build_object(
            'uid', CASE WHEN r.tenant IS NULL THEN r.path -> 'app_id' END, 'metadata', NULL, 'throttleRate', NULL)
            || webhooks._merge_names(r.fields, 'throttleRate', 'rateLimit', NULL))));
END
$$;

CREATE FUNCTION webhooks._api_patch_application(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._reply(200, webhooks._application_json(webhooks._save_application((r).tenant, (r).fields)));

CREATE FUNCTION webhooks._api_delete_application(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
BEGIN
    PERFORM webhooks.unsubscribe(id, 'application deleted') FROM webhooks._subscription WHERE tenant = r.tenant;
    PERFORM webhooks.revoke_token(name) FROM webhooks._token WHERE tenant = r.tenant;
    PERFORM webhooks.erase(tenant => r.tenant, reason => 'application deleted');
    PERFORM webhooks._set_tenant_rate(tenant, NULL) FROM webhooks.tenants WHERE tenant = r.tenant AND rate_limit > 0;
    PERFORM webhooks._lock_applications();
    DELETE FROM webhooks._application WHERE tenant = r.tenant;
    INSERT INTO webhooks._application
    VALUES (r.tenant, webhooks._new_id('app_'), NULL, '', '{}', now(), now(), webhooks._stamp());
    PERFORM webhooks._audit('application.delete', r.tenant, NULL);
    RETURN webhooks._reply(204);
END
$$;
