-- An endpoint's secret and headers. Svix's API shows both, so this is the one place that opens what was sealed.

-- Their last two arguments are those of _reseal. _open is null when no master key opens the value.
CREATE FUNCTION webhooks._seal(plain text, subscription_id text, key_id text) RETURNS bytea
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_seal';
CREATE FUNCTION webhooks._open(sealed bytea, subscription_id text, key_id text) RETURNS bytea
    LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_open';

CREATE FUNCTION webhooks._opened(sealed bytea, subscription_id text, key_id text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    plain bytea := webhooks._open(sealed, subscription_id, key_id);
BEGIN
    IF plain IS NULL THEN
        PERFORM webhooks._fail('55000', 'no master key opens the stored value', 'Put its master key back in the keyring.');
    END IF;
    RETURN convert_from(plain, 'UTF8');
END
$$;

CREATE OR REPLACE FUNCTION webhooks.reveal_secret(subscription_id text) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    s webhooks._subscription := webhooks._find_subscription(subscription_id, for_update => false);
    k webhooks._key := (SELECT t FROM webhooks._key t WHERE t.subscription_id = s.id AND t.expires_at IS NULL);
BEGIN
    PERFORM webhooks._audit('reveal_secret', s.tenant, s.id, NULL, jsonb_build_object('key_id', k.key_id));
    RETURN webhooks._opened(k.secret, s.id, k.key_id);
END
$$;
COMMENT ON FUNCTION webhooks.reveal_secret IS 'Shows a subscription''s current secret, and records that it did';

-- The receiver of an ed25519 subscription needs only the public half.
CREATE FUNCTION webhooks._api_get_secret(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
BEGIN ATOMIC
    SELECT webhooks._reply(200, json_build_object('key', coalesce(k.public_key, webhooks.reveal_secret(s.id))))
    FROM webhooks._endpoint_of(r) s JOIN webhooks._key k ON k.subscription_id = s.id AND k.expires_at IS NULL;
END;

CREATE FUNCTION webhooks._api_rotate_secret(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
BEGIN ATOMIC
    SELECT webhooks.rotate((webhooks._endpoint_of(r)).id, secret => (r).fields ->> 'key', overlap =>
                           coalesce(((r).fields ->> 'gracePeriodSeconds')::integer, 86400) * interval '1 second');
    SELECT webhooks._reply(204);
END;

CREATE FUNCTION webhooks._headers(s webhooks._subscription) RETURNS TABLE (name text, value text) LANGUAGE sql
BEGIN ATOMIC
    SELECT split_part(line, ': ', 1), substr(line, strpos(line, ': ') + 2)
    FROM string_to_table(CASE WHEN (s).headers IS NOT NULL THEN webhooks._opened((s).headers, (s).id, NULL) END, E'\n') line
    WHERE line <> '';
END;

CREATE FUNCTION webhooks._api_get_headers(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
BEGIN ATOMIC
    SELECT webhooks._reply(200, json_build_object(
        'headers', coalesce(json_object_agg(name, value) FILTER (WHERE NOT hidden), '{}'),
        'sensitive', coalesce(json_agg(name) FILTER (WHERE hidden), '[]')))
    FROM webhooks._endpoint_of(r) s, webhooks._headers(s),
         -- The headers of an endpoint on a private network are the operator's.
         LATERAL (SELECT name ~* 'auth|token|key|secret|pass|cookie|credential|signature|session|jwt'
                         OR (r).token.read_only OR (r).token.tenant IS NOT NULL AND s.egress_profile IS NOT NULL) h (hidden);
END;

CREATE FUNCTION webhooks._replace_headers(r webhooks._request, s webhooks._subscription, headers jsonb)
    RETURNS webhooks._response LANGUAGE sql
BEGIN ATOMIC
    SELECT webhooks._check_tenants_change(s, '{"headers": null}') WHERE (r).token.tenant IS NOT NULL;
    SELECT webhooks.set_headers((s).id, headers);
    SELECT webhooks._reply(204);
END;

CREATE FUNCTION webhooks._api_put_headers(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._replace_headers(r, webhooks._endpoint_of(r), (r).fields -> 'headers');

CREATE FUNCTION webhooks._api_patch_headers(r webhooks._request) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    s webhooks._subscription := webhooks._lock_subscription((webhooks._endpoint_of(r)).id);
    named text[] := ARRAY(SELECT jsonb_object_keys(r.fields -> 'headers')) || webhooks._texts(r.fields -> 'deleteHeaders');
BEGIN
    RETURN webhooks._replace_headers(r, s, jsonb_strip_nulls(r.fields -> 'headers') || (
        SELECT coalesce(jsonb_object_agg(name, value), '{}') FROM webhooks._headers(s)
        WHERE lower(name) NOT IN (SELECT lower(webhooks._trim(unnest(named))))));
END
$$;
