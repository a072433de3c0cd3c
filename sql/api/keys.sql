-- Signing keys and custom headers. No function here returns a stored secret.
--
-- The functions that take a secret set log_min_error_statement, because a cancellation, a lock timeout
-- or a serialization failure is raised by the server, which would log the statement.

CREATE FUNCTION webhooks._scheme(name text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_scheme';

-- Checks and seals the supplied secret, or makes one.
CREATE FUNCTION webhooks._seal_key(scheme text, subscription_id text, key_id text, supplied text,
                                   OUT secret text, OUT sealed bytea, OUT public_key text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_seal_key';

-- Null when no master key opens it.
CREATE FUNCTION webhooks._holds_secret(sealed bytea, subscription_id text, key_id text, secret text)
    RETURNS boolean LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_holds_secret';

CREATE FUNCTION webhooks._seal_headers(subscription_id text, names text[], header_values text[]) RETURNS bytea
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_seal_headers';

-- A key under the first master key; with a null key_id the headers, and with an empty one the OAuth2 credentials.
-- Null when no master key opens it.
CREATE FUNCTION webhooks._reseal(sealed bytea, subscription_id text, key_id text) RETURNS bytea
    LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_reseal';

CREATE FUNCTION webhooks._reseal_conninfo(source text, sealed bytea) RETURNS bytea
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_reseal_conninfo';

CREATE FUNCTION webhooks._master_key_id(sealed bytea) RETURNS text
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_master_key_id';

-- Reads the keyring afresh.
CREATE FUNCTION webhooks._first_master_key_id() RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_first_master_key_id';

CREATE OR REPLACE VIEW webhooks.keys WITH (security_barrier) AS
SELECT k.subscription_id, s.tenant, k.key_id, s.scheme,
       CASE WHEN k.expires_at IS NULL THEN 'current'
            WHEN k.expires_at > webhooks._now() THEN 'retiring'
            ELSE 'expired' END AS state,
       k.public_key, webhooks._master_key_id(k.secret) AS master_key_id, k.created_at, k.expires_at
FROM webhooks._key k
JOIN webhooks._subscription s ON s.id = k.subscription_id
WHERE webhooks._sees(s.tenant);
COMMENT ON VIEW webhooks.keys IS 'Signing keys, without their secrets';

CREATE OR REPLACE FUNCTION webhooks.rotate(subscription_id text, overlap interval DEFAULT '24 hours',
                                           secret text DEFAULT NULL, key_id text DEFAULT NULL,
                                           reason text DEFAULT NULL) RETURNS webhooks.new_key
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic
    SET enable_seqscan = off SET jit = off SET IntervalStyle = postgres AS $$
DECLARE
    max_keys CONSTANT integer := 32;  -- each adds a signature to a header
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
    new_id text := coalesce(webhooks._clean_name('key_id', key_id), webhooks._new_id('key_'));
    at timestamptz := webhooks._stamp();
    made record;
    older record;
BEGIN
    PERFORM webhooks._check_present('overlap', overlap), webhooks._check_span('overlap', overlap, '0', '7 days');
    made := webhooks._seal_key(s.scheme, s.id, new_id, secret);
    IF EXISTS (SELECT FROM webhooks._key k WHERE k.subscription_id = s.id AND k.key_id = new_id) THEN
        PERFORM webhooks._fail('23505', format('the subscription already has a key "%s"', new_id),
                               'Choose another key_id, or omit it.', 'key_id');
    END IF;

    DELETE FROM webhooks._key k WHERE k.subscription_id = s.id AND (overlap = '0' OR k.expires_at <= at);
    SELECT count(*) AS keys, count(webhooks._holds_secret(k.secret, s.id, k.key_id, '')) AS readable INTO older
    FROM webhooks._key k WHERE k.subscription_id = s.id;
    IF older.readable < older.keys THEN
        PERFORM webhooks._fail('55000', 'no master key opens the old key, so it cannot sign during an overlap',
                               'Put its master key back in the keyring, or rotate with overlap => ''0''.', 'overlap');
    ELSIF older.keys >= max_keys THEN
        PERFORM webhooks._fail('54000', format('a subscription has at most %s live keys', max_keys),
                               'Wait for an overlap to end, or rotate with overlap => ''0''.', 'overlap');
    END IF;

    -- In seconds, since a day may have 23 or 25 hours.
    UPDATE webhooks._key k SET expires_at = least(k.expires_at, at + extract(epoch FROM overlap) * interval '1 s')
    WHERE k.subscription_id = s.id;
    INSERT INTO webhooks._key (subscription_id, key_id, secret, public_key, created_at)
    VALUES (s.id, new_id, made.sealed, made.public_key, at);
    PERFORM webhooks._acted('rotate', s, reason, jsonb_build_object('key_id', new_id, 'overlap', overlap));
    RETURN (new_id, made.secret);
END
$$;
COMMENT ON FUNCTION webhooks.rotate IS 'Gives a subscription a new signing key; older ones end after the overlap';

CREATE OR REPLACE FUNCTION webhooks.set_headers(subscription_id text, headers jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic
    SET enable_seqscan = off SET jit = off AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription(subscription_id);
    given jsonb := nullif(headers, 'null');
    names text[];
    header_values text[];
BEGIN
    IF jsonb_typeof(given) <> 'object' OR given @? 'strict $.* ? (@.type() != "string")' THEN
        PERFORM webhooks._fail('22023', 'headers must be a JSON object whose values are strings',
                               'For example {"Authorization": "Bearer ..."}; {} removes all headers.', 'headers');
    END IF;
    SELECT array_agg(webhooks._trim(key, ' ')), array_agg(webhooks._trim(value, ' ')) INTO names, header_values
    FROM jsonb_each_text(given);
    UPDATE webhooks._subscription t SET headers = webhooks._seal_headers(s.id, names, header_values)
    WHERE t.id = s.id;
    PERFORM webhooks._acted('set_headers', s, NULL, jsonb_build_object('names', coalesce(names, '{}')));
END
$$;
COMMENT ON FUNCTION webhooks.set_headers IS 'Replaces the encrypted headers that a subscription''s requests carry';

CREATE OR REPLACE FUNCTION webhooks.rewrap() RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first_key text;
    changed text[];
    lost bigint;
BEGIN
    PERFORM webhooks._require_global();
    first_key := webhooks._first_master_key_id();

    -- Subscriptions before keys, as in rotate and unsubscribe.
    WITH done AS (
        UPDATE webhooks._subscription s SET headers = webhooks._reseal(s.headers, s.id, NULL)
        WHERE webhooks._master_key_id(s.headers) <> first_key AND webhooks._reseal(s.headers, s.id, NULL) IS NOT NULL
        RETURNING s.id
    )
    SELECT ARRAY(TABLE done) INTO changed;
    WITH done AS (
        UPDATE webhooks._subscription s SET oauth = webhooks._reseal(s.oauth, s.id, '')
        WHERE webhooks._master_key_id(s.oauth) <> first_key AND webhooks._reseal(s.oauth, s.id, '') IS NOT NULL
        RETURNING s.id
    )
    SELECT changed || ARRAY(TABLE done) INTO changed;
    WITH done AS (
        UPDATE webhooks._key k SET secret = webhooks._reseal(k.secret, k.subscription_id, k.key_id)
        WHERE webhooks._master_key_id(k.secret) <> first_key
              AND webhooks._reseal(k.secret, k.subscription_id, k.key_id) IS NOT NULL
        RETURNING k.subscription_id
    )
    SELECT changed || ARRAY(TABLE done) INTO changed;
    PERFORM webhooks._changed('subscription', id) FROM (SELECT DISTINCT unnest(changed)) u (id);
    WITH done AS (
        UPDATE webhooks._source s SET conninfo = webhooks._reseal_conninfo(s.name, s.conninfo)
        WHERE webhooks._master_key_id(s.conninfo) <> first_key
              AND webhooks._reseal_conninfo(s.name, s.conninfo) IS NOT NULL
        RETURNING s.name
    )
    SELECT changed || ARRAY(TABLE done) INTO changed;
    PERFORM webhooks._changed('sources') WHERE EXISTS (SELECT FROM webhooks._source);

    lost := (SELECT count(*) FROM webhooks._subscription s WHERE webhooks._master_key_id(s.headers) <> first_key)
          + (SELECT count(*) FROM webhooks._subscription s WHERE webhooks._master_key_id(s.oauth) <> first_key)
          + (SELECT count(*) FROM webhooks._source s WHERE webhooks._master_key_id(s.conninfo) <> first_key)
          + (SELECT count(*) FROM webhooks._key k
             WHERE webhooks._master_key_id(k.secret) <> first_key
                   AND coalesce(k.expires_at > clock_timestamp(), true));
    IF lost > 0 THEN
        RAISE WARNING '% keys, header sets, OAuth2 credentials or sources remain under another master key', lost
            USING HINT = 'Put that master key back in the keyring and call rewrap again, or replace them with '
                         'rotate(overlap => ''0''), set_headers, set_oauth and add_source.';
    END IF;
    PERFORM webhooks._audit('rewrap', NULL, NULL, NULL, jsonb_build_object(
        'master_key_id', first_key, 'rewrapped', cardinality(changed), 'left', lost));
    RETURN cardinality(changed);
END
$$;
COMMENT ON FUNCTION webhooks.rewrap IS
    'Re-encrypts keys, headers, OAuth2 credentials and connection strings under the first master key';
