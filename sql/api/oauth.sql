-- OAuth2 client credentials. They are sealed together with the token URL, and nothing here reads them back.

CREATE FUNCTION webhooks._seal_oauth(subscription_id text, token_url text, client_id text, client_secret text,
                                     scope text, auth text) RETURNS bytea
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_seal_oauth';

-- It sets log_min_error_statement for the reason given in keys.sql.
CREATE OR REPLACE FUNCTION webhooks.set_oauth(subscription_id text, token_url text, client_id text DEFAULT NULL,
                                              client_secret text DEFAULT NULL, scope text DEFAULT NULL,
                                              auth text DEFAULT 'basic') RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic
    SET enable_seqscan = off SET jit = off AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
    server record;
    sealed bytea;
    detail jsonb := jsonb_build_object('removed', true);
BEGIN
    IF token_url IS NOT NULL THEN
        PERFORM webhooks._check_present('client_id', client_id), webhooks._check_size('client_id', client_id, 1024),
                webhooks._check_present('client_secret', client_secret),
                webhooks._check_size('client_secret', client_secret, 4096), webhooks._check_size('scope', scope, 4096);
        auth := regexp_replace(lower(coalesce(webhooks._optional(auth), 'basic') COLLATE "C"), '^client_secret_', '');
        IF auth NOT IN ('basic', 'post') THEN
            PERFORM webhooks._fail('22023', 'auth must be basic or post',
                                   'Servers call them client_secret_basic and client_secret_post.', 'auth');
        END IF;
        scope := regexp_replace(coalesce(scope, ''), '[ \t\r\n]+', ' ', 'g');
        s.url := token_url;  -- to be judged as the subscription's own would be
        server := webhooks._destination(s, 'try', 'token_url');
        sealed := webhooks._seal_oauth(s.id, server.url, client_id, client_secret, scope, auth);
        detail := jsonb_build_object('token_origin', server.origin, 'auth', auth);
    END IF;
    UPDATE webhooks._subscription t SET oauth = sealed WHERE t.id = s.id;
    PERFORM webhooks._acted('set_oauth', s, NULL, detail);
END
$$;
COMMENT ON FUNCTION webhooks.set_oauth IS 'Sets or removes the encrypted OAuth2 client credentials of a subscription';
