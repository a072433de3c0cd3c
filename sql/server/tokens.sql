-- The tokens that open the HTTP API.

CREATE OR REPLACE VIEW webhooks.tokens WITH (security_barrier) AS
SELECT name, tenant, read_only, created_at, expires_at, issued_by
FROM webhooks._token
WHERE webhooks._sees(tenant);
COMMENT ON VIEW webhooks.tokens IS 'The tokens of the HTTP API, without their secrets';

-- Stores `t` under a new secret, and returns that.
CREATE FUNCTION webhooks._issue_token(t webhooks._token) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    secret text := 'whtk_' || encode(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()), 'hex');
BEGIN
    t.hash := sha256(convert_to(secret, 'UTF8'));
    t.created_at := now();
    INSERT INTO webhooks._token VALUES (t.*) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM webhooks._fail('23505', format('there is already a token named "%s"', t.name),
                               'Revoke it first, or choose another name.', 'name');
    END IF;
    PERFORM webhooks._audit('create_token', t.tenant, NULL, NULL, jsonb_strip_nulls(jsonb_build_object(
        'name', t.name, 'read_only', t.read_only, 'expires_at', t.expires_at, 'session_id', t.session_id)));
    RETURN secret;
END
$$;

CREATE OR REPLACE FUNCTION webhooks.create_token(name text, tenant text DEFAULT chr(1),
                                                 expires_at timestamptz DEFAULT NULL,
                                                 read_only boolean DEFAULT false) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t webhooks._token;
BEGIN
    PERFORM webhooks._check_present('name', name), webhooks._check_present('read_only', read_only);
    -- A look-up that found no tenant must not give a token for all. No tenant can be named chr(1).
    IF tenant IS NULL THEN
        PERFORM webhooks._fail('22004', 'tenant must not be null', 'Leave it out for a token that serves all tenants.',
                               'tenant');
    END IF;
    tenant := nullif(tenant, chr(1));
    SELECT webhooks._trim(name), tenant, nullif(expires_at, 'infinity'), read_only
    INTO t.name, t.tenant, t.expires_at, t.read_only;
    PERFORM webhooks._check_text('name', t.name), webhooks._check_text('tenant', tenant),
            webhooks._require_tenant(tenant);
    IF tenant IN ('*', 'webhooks.system') THEN
        PERFORM webhooks._fail('22023', format('the tenant "%s" is reserved', tenant),
                               'Leave tenant out for a token that serves all tenants.', 'tenant');
    END IF;
    RETURN webhooks._issue_token(t);
END
$$;
COMMENT ON FUNCTION webhooks.create_token IS 'Makes a token for the HTTP API, and shows it this once';

CREATE OR REPLACE FUNCTION webhooks.revoke_token(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    revoked webhooks._token;
BEGIN
    DELETE FROM webhooks._token t WHERE t.name = webhooks._trim(revoke_token.name) AND webhooks._sees(t.tenant)
    RETURNING * INTO revoked;
    IF NOT FOUND THEN
        -- The name is not repeated, as it may be the token itself.
        PERFORM webhooks._fail('42704', 'there is no token of this name', 'Look its name up in webhooks.tokens.', 'name');
    END IF;
    -- Whoever has stolen a token may have made portal links with it.
    DELETE FROM webhooks._token t WHERE revoked.tenant IS NULL AND t.issued_by = revoked.name;
    PERFORM webhooks._audit('revoke_token', revoked.tenant, NULL, NULL, jsonb_build_object('name', revoked.name));
END
$$;
COMMENT ON FUNCTION webhooks.revoke_token IS 'Ends a token at once, and the portal links that were made with it';

CREATE VIEW webhooks._live_token AS
SELECT * FROM webhooks._token WHERE expires_at IS NULL OR expires_at > statement_timestamp();
