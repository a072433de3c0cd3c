-- Where requests may go: egress profiles and the check of a URL.

-- Asks the sender program. `unresolved`: the URL was refused only because DNS gave no answer.
CREATE FUNCTION webhooks._verdict(
    given_url text, egress_profile text, allowed_networks text, resolve boolean,
    OUT allowed boolean, OUT unresolved boolean, OUT url text, OUT origin text, OUT reason text, OUT hint text)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_verdict';

-- Makes the next check read the profiles again, and warns of a file that cannot be read.
CREATE FUNCTION webhooks._profiles_changed() RETURNS trigger
    LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    AS 'MODULE_PATHNAME', 'webhooks_profiles_changed';
CREATE TRIGGER profiles_changed AFTER INSERT OR UPDATE ON webhooks.egress_profiles
    EXECUTE FUNCTION webhooks._profiles_changed();

CREATE FUNCTION webhooks._opens_to(granted text[], tenant text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN granted && ARRAY[tenant COLLATE "default", '*'];

-- Raises unless the tenant may use the profile; without a tenant, unless one that the caller sees may.
CREATE FUNCTION webhooks._require_profile(profile text, tenant text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF profile IS NOT NULL AND NOT EXISTS (
        SELECT FROM webhooks.egress_profiles p
        WHERE p.name = profile AND CASE
            WHEN tenant IS NOT NULL THEN webhooks._opens_to(p.tenants, tenant)
            ELSE webhooks._sees(NULL) OR EXISTS (SELECT FROM unnest(p.tenants) t WHERE t = '*' OR webhooks._sees(t))
        END)
    THEN
        PERFORM webhooks._fail('42704',
                               format('egress profile "%s" does not exist or is not open to this tenant', profile),
                               'An administrator lists the tenant in webhooks.egress_profiles.tenants.',
                               'egress_profile');
    END IF;
END
$$;

-- The normal form and origin of a URL that the subscription may use. `dns` is 'skip', 'require', or
-- 'try', which refuses a forbidden answer but not the lack of one.
CREATE FUNCTION webhooks._destination(s webhooks._subscription, dns text, at_fault text DEFAULT 'url',
                                      OUT url text, OUT origin text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    v record;
BEGIN
    PERFORM webhooks._check_present('url', s.url), webhooks._require_profile(s.egress_profile, s.tenant);
    v := webhooks._verdict(s.url, coalesce(s.egress_profile, ''),
                           coalesce(array_to_string(s.allowed_networks, ','), ''), dns <> 'skip');
    IF NOT v.allowed AND NOT (v.unresolved AND dns = 'try') THEN
        PERFORM webhooks._fail('22023', format('the %sURL is refused: %s',
                                               CASE at_fault WHEN 'token_url' THEN 'token ' END, v.reason),
                               v.hint, at_fault);
    END IF;
    url := v.url;
    origin := v.origin;
END
$$;

CREATE OR REPLACE FUNCTION webhooks.check_url(url text, egress_profile text DEFAULT NULL, resolve boolean DEFAULT true,
                                              OUT allowed boolean, OUT url text, OUT reason text, OUT hint text)
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic
BEGIN ATOMIC
    SELECT webhooks._require_profile(webhooks._optional(egress_profile), NULL);
    SELECT v.allowed, v.url, v.reason, v.hint
    FROM webhooks._verdict(coalesce(check_url.url, ''), coalesce(webhooks._trim(egress_profile), ''), '',
                           coalesce(resolve, true)) v;
END;
COMMENT ON FUNCTION webhooks.check_url IS
    'Whether a URL may be a destination, and its normal form. A customer may read reason; hint is for administrators.';
