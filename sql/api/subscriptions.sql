-- The view of subscriptions, and changing them through it.

-- The state comes from subqueries, as a join would stop the server from updating the view by itself,
-- with its usual locking.
CREATE OR REPLACE VIEW webhooks.subscriptions WITH (security_barrier) AS
SELECT s.id, s.tenant,
       (SELECT d.state FROM webhooks._subscription_state d WHERE d.id = s.id),
       (SELECT CASE WHEN d.state = 'active' AND d.lacks_allowlist THEN 'allowlist_required' ELSE d.state_reason END
        FROM webhooks._subscription_state d WHERE d.id = s.id) AS state_reason,
       s.url, s.event_types, s.scheme, s.egress_profile, s.allowed_networks, s.description, s.metadata, s.filter,
       s.header_prefix, s.envelope, s.timeout, s.max_attempts, s.retry_base, s.retry_cap, s.disable_on,
       s.rate_limit, s.rate_period, s.rate_scope, s.max_concurrency, s.ordered,
       s.headers IS NOT NULL AS has_headers, s.created_at, s.policy, s.retry_on, s.succeed_on,
       s.overrides[:],  -- The slice makes it read-only.
       s.template, s.content_type, s.channels, s.oauth IS NOT NULL AS has_oauth
FROM webhooks._subscription s
WHERE webhooks._sees(s.tenant)
WITH CHECK OPTION;
COMMENT ON VIEW webhooks.subscriptions IS 'Subscriptions and their settings, which UPDATE changes';

-- SET column = DEFAULT looks only at the view's own defaults. The columns that follow a policy have none.
DO $$
DECLARE
    c record;
BEGIN
    FOR c IN SELECT a.attname, pg_get_expr(d.adbin, d.adrelid) AS expression
             FROM pg_attrdef d JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.adrelid, d.adnum)
             WHERE d.adrelid = 'webhooks._subscription'::regclass
    LOOP
        EXECUTE format('ALTER VIEW webhooks.subscriptions ALTER %I SET DEFAULT %s', c.attname, c.expression);
    END LOOP;
END
$$;
ALTER VIEW webhooks.subscriptions ALTER event_types SET DEFAULT '{*}';

-- Its argument is the hint.
CREATE FUNCTION webhooks._refuse_write() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhooks._fail('42501', format('%s is not allowed on webhooks.%s', TG_OP, TG_TABLE_NAME), TG_ARGV[0]);
    RETURN NULL;
END
$$;
CREATE TRIGGER refuse_write INSTEAD OF INSERT OR DELETE ON webhooks.subscriptions
    FOR EACH ROW EXECUTE FUNCTION webhooks._refuse_write('Call webhooks.subscribe or webhooks.unsubscribe.');

-- The template becomes a string, as jsonb would lose its order and spacing, and refuses some valid JSON.
CREATE FUNCTION webhooks._subscription_jsonb(s webhooks._subscription) RETURNS jsonb
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    s.template := to_json(s.template::text);
    RETURN to_jsonb(s);
END
$$;

-- The columns that only UPDATE sets.
CREATE FUNCTION webhooks._clean_settings(INOUT s webhooks._subscription)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhooks._check_present(key, value)
    FROM jsonb_each_text(webhooks._subscription_jsonb(s))
    WHERE key IN ('envelope', 'rate_period', 'rate_scope', 'max_concurrency', 'ordered');
    SELECT * INTO s.retry_on, s.succeed_on, s.disable_on
    FROM webhooks._clean_rules(s.timeout, s.max_attempts, s.retry_base, s.retry_cap, s.retry_on, s.succeed_on,
                               s.disable_on);
    PERFORM webhooks._check_limits(s.max_concurrency, s.rate_limit, s.rate_period),
            webhooks._check_size('description', s.description, 4096),
            webhooks._check_size('metadata', s.metadata::text, 65536),
            webhooks._check_size('filter', s.filter::text, 65536);

    s.rate_scope := lower(webhooks._trim(s.rate_scope) COLLATE "C");
    IF s.rate_scope NOT IN ('subscription', 'event_type') THEN
        PERFORM webhooks._fail('22023', 'rate_scope must be subscription or event_type', 'Choose one of the two.',
                               'rate_scope');
    END IF;

    s.header_prefix := webhooks._trim(webhooks._optional(s.header_prefix), '-');
    IF octet_length(s.header_prefix) > 64 OR s.header_prefix !~ '^[A-Za-z0-9][A-Za-z0-9-]*$' THEN
        PERFORM webhooks._fail('22023', 'header_prefix must have 1 to 64 letters, digits and hyphens',
                               'For example svix or X-Acme; null gives the usual names.', 'header_prefix');
    END IF;

    s.template := webhooks._clean_template(s.template);
    s.content_type := webhooks._clean_content_type(s.content_type);
    s.channels := webhooks._clean_list('channels', webhooks._trim_each(s.channels), 1, 1000);
    PERFORM webhooks._check_text('a name in channels', channel) FROM unnest(s.channels) channel;

    s.filter := nullif(s.filter, 'null');
    IF jsonb_typeof(s.filter) NOT IN ('object', 'array') OR s.filter = '[]'
       OR s.filter @? 'strict $[*] ? (@.type() != "object")' THEN
        PERFORM webhooks._fail('22023', 'filter must be a JSON object, or an array of one or more objects',
                               'For example {"status": "paid"}; null removes the filter.', 'filter');
    END IF;
END
$$;

CREATE FUNCTION webhooks._update_subscription() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic
    SET enable_seqscan = off SET jit = off SET IntervalStyle = postgres
    SET webhooks_error.table_name = subscriptions AS $$
DECLARE
    rerouted boolean;
    at_fault text;
    changes jsonb;
BEGIN
    IF NOT webhooks._is_own_write(TG_TABLE_SCHEMA, TG_OP) THEN
        RETURN NEW;
    END IF;
    IF (NEW.id, NEW.tenant, NEW.scheme, NEW.created_at) IS DISTINCT FROM
       (OLD.id, OLD.tenant, OLD.scheme, OLD.created_at) THEN
        PERFORM webhooks._fail('42501', 'a subscription''s id, tenant, scheme and created_at cannot change',
                               'Create another with webhooks.subscribe.',
                               CASE WHEN NEW.id IS DISTINCT FROM OLD.id THEN 'id'
                                    WHEN NEW.tenant IS DISTINCT FROM OLD.tenant THEN 'tenant'
                                    WHEN NEW.scheme IS DISTINCT FROM OLD.scheme THEN 'scheme' ELSE 'created_at' END);
    END IF;
    IF NEW.policy IS DISTINCT FROM OLD.policy OR NEW.overrides <> OLD.overrides THEN
        NEW.policy := webhooks._policy_named(NEW.policy);
    END IF;
    NEW := webhooks._apply_policy(webhooks._clean_settings(webhooks._clean_routing(NEW)));
    PERFORM webhooks._require_listed(NEW.event_types, kept => OLD.event_types) WHERE NEW.event_types <> OLD.event_types;

    -- Every send checks DNS again, so a name that does not resolve just now is no reason to refuse. An
    -- answer that the new settings forbid is: the next send would disable the subscription.
    rerouted := (NEW.egress_profile, NEW.allowed_networks) IS DISTINCT FROM
                (OLD.egress_profile, OLD.allowed_networks);
    at_fault := CASE WHEN NEW.url IS DISTINCT FROM OLD.url THEN 'url'
                     WHEN NEW.egress_profile IS DISTINCT FROM OLD.egress_profile THEN 'egress_profile'
                     ELSE 'allowed_networks' END;
    IF rerouted OR NEW.url IS DISTINCT FROM OLD.url THEN
        SELECT d.url, d.origin INTO NEW.url, NEW.origin FROM webhooks._destination(NEW, 'skip', at_fault) d;
    END IF;
    IF rerouted OR NEW.origin <> OLD.origin THEN
        PERFORM webhooks._destination(NEW, 'try', at_fault);
    END IF;
    IF NEW.origin <> OLD.origin THEN
        NEW.headers := NULL;
        NEW.oauth := NULL;
    END IF;

    changes := webhooks._differences(webhooks._subscription_jsonb(OLD), webhooks._subscription_jsonb(NEW),
                                     '{url,headers,oauth,description,metadata,filter,template,channels}');
    IF changes IS NULL THEN
        RETURN NEW;
    END IF;

    IF NEW.url <> OLD.url THEN
        NEW.reset_at := webhooks._stamp();
        -- An answer from the old URL must not verify the new one.
        IF current_setting('webhooks.require_verification')::boolean
           OR (SELECT d.state = 'unverified' FROM webhooks._subscription_state d WHERE d.id = OLD.id) THEN
            NEW.unverified_at := NEW.reset_at;
            PERFORM webhooks._queue_challenge(NEW);
        END IF;
    END IF;
    IF changes ?| '{rate_limit,rate_period,rate_scope}' THEN
        UPDATE webhooks._queue q SET due = least(q.due, webhooks._now())
        WHERE q.subscription_key = webhooks._subscription_key(OLD.id) AND q.limited AND q.lane <> 'd';
    END IF;
    PERFORM webhooks._shorten_waits(OLD, NEW);
    -- The audit record lists the changed values. It shows `overrides` only if nothing else has changed.
    PERFORM webhooks._acted('update', NEW, NULL, coalesce(nullif(changes - 'overrides', '{}'), changes));
    RETURN NEW;
END
$$;

CREATE TRIGGER check_update
    BEFORE UPDATE OF id, tenant, scheme, created_at, url, event_types, egress_profile, allowed_networks,
        description, metadata, filter, header_prefix, envelope, timeout, max_attempts, retry_base, retry_cap,
        policy, retry_on, succeed_on, disable_on, rate_limit, rate_period, rate_scope, max_concurrency, ordered,
        template, content_type, channels
    ON webhooks._subscription FOR EACH ROW EXECUTE FUNCTION webhooks._update_subscription();
ALTER TABLE webhooks._subscription ENABLE ALWAYS TRIGGER check_update;
