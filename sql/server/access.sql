-- Portal links, and what a token may do about tokens.

CREATE FUNCTION webhooks._api_create_portal_access(r webhooks._request) RETURNS webhooks._response
    LANGUAGE plpgsql AS $$
DECLARE
    everything CONSTANT text[] :=
        '{ViewBase,ViewEndpointSecret,ManageEndpointSecret,ManageTransformations,CreateAttempts,ManageEndpoint}'::text[];
    capabilities text[] := webhooks._texts(r.fields -> 'capabilities');
    expiry integer := coalesce((r.fields ->> 'expiry')::integer, 3600);
    t webhooks._token;
    secret text;
BEGIN
    PERFORM webhooks._check_range('expiry', expiry, 1, 7 * 86400),
            webhooks._check_text('session_id', r.fields ->> 'sessionId');
    -- A link must never allow more than was asked for.
    IF NOT (capabilities @> everything OR capabilities <@ '{ViewBase}') THEN
        PERFORM webhooks._refuse(422, 'body.capabilities', 'capabilities must be ViewBase alone, or all of them');
    END IF;
    IF EXISTS (SELECT FROM jsonb_object_keys(r.fields) name WHERE name ~* '^\s*read.?only\s*$' AND name <> 'readOnly') THEN
        PERFORM webhooks._refuse(422, 'body.readOnly', 'the field must be spelt readOnly');
    END IF;
    t.name := webhooks._new_id('portal_');
    t.tenant := r.tenant;
    t.read_only := coalesce(r.fields -> 'readOnly' = 'true' OR capabilities <@ '{ViewBase}', false);
    t.expires_at := least(now() + expiry * interval '1 second', (r.token).expires_at);
    t.issued_by := (r.token).name;
    t.session_id := r.fields ->> 'sessionId';
    t.feature_flags := webhooks._clean_list('feature_flags', webhooks._texts(r.fields -> 'featureFlags'), 0, 1000);
    -- Revoking the issuer waits for this lock, and then finds the link too.
    PERFORM FROM webhooks._token WHERE hash = (r.token).hash FOR KEY SHARE;
    IF NOT FOUND THEN
        PERFORM webhooks._refuse(401, 'authentication_failed', 'The token has been revoked.');
    END IF;
    secret := webhooks._issue_token(t);
    RETURN webhooks._reply(200, json_build_object('url', r.public_url || '/portal#token=' || secret, 'token', secret));
END
$$;

CREATE FUNCTION webhooks._api_logout(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
BEGIN
    IF r.tenant IS NULL THEN
        PERFORM webhooks._refuse(403, 'insufficient_access', 'Only the token of one application can log out.');
    END IF;
    PERFORM webhooks.revoke_token((r.token).name);
    RETURN webhooks._reply(204);
END
$$;

CREATE FUNCTION webhooks._api_expire_tokens(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    expiry integer := coalesce((r.fields ->> 'expiry')::integer, 0);
    sessions text[] := nullif(webhooks._texts(r.fields -> 'sessionIds'), '{}');
    expired bigint;
BEGIN
    PERFORM webhooks._check_range('expiry', expiry, 0, 999999999);
    UPDATE webhooks._token SET expires_at = least(expires_at, now() + expiry * interval '1 second')
    WHERE tenant = r.tenant AND (sessions IS NULL OR session_id = ANY (sessions));
    GET DIAGNOSTICS expired = ROW_COUNT;
    PERFORM webhooks._audit('expire_tokens', r.tenant, NULL, NULL, jsonb_build_object('count', expired, 'expiry', expiry));
    RETURN webhooks._reply(204);
END
$$;

CREATE FUNCTION webhooks._api_whoami(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._reply(200, json_build_object(
        'name', (r).token.name, 'appId', (webhooks._application_for((r).tenant)).id, 'readOnly', (r).token.read_only,
        'expiresAt', webhooks._iso((r).token.expires_at)));
