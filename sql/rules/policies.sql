-- How a subscription gets its values from its policy.
--
-- _subscription stores the values in force, and `overrides` names those that were set on the subscription itself. The
-- view could compute them instead, but the server would then no longer update it by itself, with its usual locking. So
-- whatever changes a policy also rewrites the subscriptions that follow it.

CREATE FUNCTION webhooks._is_built_in(policy text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN policy IN ('strict', 'patient');

-- The stored spelling of a policy's name, or null for a blank. The lock keeps the policy from being deleted.
CREATE FUNCTION webhooks._policy_named(given text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text := webhooks._clean_name('policy', webhooks._optional(given));
    stored text;
BEGIN
    IF wanted IS NULL OR webhooks._is_built_in(wanted) THEN
        RETURN wanted;
    END IF;
    SELECT p.name INTO stored FROM webhooks.policies p WHERE lower(p.name COLLATE "C") = lower(wanted COLLATE "C")
    ORDER BY p.name = wanted DESC, p.name LIMIT 1 FOR KEY SHARE;
    IF NOT FOUND THEN
        PERFORM webhooks._fail('42704', format('policy "%s" does not exist', wanted),
                               'Use strict, patient or another name from webhooks.policies.', 'policy');
    END IF;
    RETURN stored;
END
$$;

-- A list of statuses and classes from 200 up. `word` is one more element that it may hold.
CREATE FUNCTION webhooks._clean_statuses(name text, list text[], word text DEFAULT NULL) RETURNS text[]
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bad text;
BEGIN
    IF list IS NULL THEN
        RETURN NULL;
    END IF;
    list := webhooks._clean_list(name, list, 0, 1000);
    list := ARRAY(SELECT lower(webhooks._trim(item) COLLATE "C") FROM unnest(list) item);
    SELECT item INTO bad FROM unnest(list) item WHERE item !~ '^[2-9]([0-9][0-9]|xx)$' AND item IS DISTINCT FROM word;
    IF FOUND THEN
        PERFORM webhooks._fail('22023', format('%s has "%s", which is neither a status from 200 up, such as 404, '
                                               'nor a class, such as 5xx', name, left(bad, 32)),
                               'Give each as an element of its own, as in ''{404,5xx}''.', name);
    END IF;
    RETURN webhooks._clean_list(name, list, 0, 1000);
END
$$;

-- Checks the values of a policy or of a subscription. A null passes.
CREATE FUNCTION webhooks._clean_rules(timeout interval, max_attempts integer, retry_base interval, retry_cap interval,
                                      INOUT retry_on text[], INOUT succeed_on text[], INOUT disable_on integer[])
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    retry_on := webhooks._clean_statuses('retry_on', retry_on, 'refused');
    succeed_on := webhooks._clean_statuses('succeed_on', succeed_on);
    disable_on := webhooks._clean_list('disable_on', disable_on, 0, 1000);
    PERFORM webhooks._check_range('a status in disable_on', status, 300, 599) FROM unnest(disable_on) status;
    PERFORM webhooks._check_span('timeout', timeout, '1 millisecond', '60 seconds'),
            webhooks._check_range('max_attempts', max_attempts, 1, 50),
            webhooks._check_span('retry_base', retry_base, '1 millisecond', '24 hours'),
            webhooks._check_span('retry_cap', retry_cap, '1 millisecond', '24 hours');
END
$$;

-- disable_on wins over the other lists. So one that is merely inherited must give up the statuses that were put in
-- those, or naming them would have no effect.
CREATE FUNCTION webhooks._without_statuses(disable_on integer[], named text[]) RETURNS integer[]
    LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY(SELECT status FROM unnest(disable_on) status WHERE array_position(named, status::text) IS NULL);
END
$$;

-- One row: the values that should be in force. A policy that does not exist is passed over, as a DELETE can miss a use
-- of it that committed after the DELETE's snapshot.
CREATE FUNCTION webhooks._rules_for(s webhooks._subscription) RETURNS SETOF webhooks.policies LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT p.name,
           CASE WHEN 'timeout' = ANY (s.overrides) THEN s.timeout ELSE p.timeout END,
           CASE WHEN 'max_attempts' = ANY (s.overrides) THEN s.max_attempts ELSE p.max_attempts END,
           CASE WHEN 'retry_base' = ANY (s.overrides) THEN s.retry_base ELSE p.retry_base END,
           CASE WHEN 'retry_cap' = ANY (s.overrides) THEN s.retry_cap ELSE p.retry_cap END,
           CASE WHEN 'retry_on' = ANY (s.overrides) THEN s.retry_on ELSE p.retry_on END,
           CASE WHEN 'succeed_on' = ANY (s.overrides) THEN s.succeed_on ELSE p.succeed_on END,
           CASE WHEN 'disable_on' = ANY (s.overrides) THEN s.disable_on
                WHEN s.overrides && '{retry_on,succeed_on}' THEN webhooks._without_statuses(p.disable_on,
                    CASE WHEN 'retry_on' = ANY (s.overrides) THEN s.retry_on END
                    || CASE WHEN 'succeed_on' = ANY (s.overrides) THEN s.succeed_on END)
                ELSE p.disable_on END
    FROM webhooks.policies p
    WHERE p.name = coalesce(
        (SELECT name FROM webhooks.policies WHERE 'policy' = ANY (s.overrides) AND name = s.policy),
        (SELECT name FROM webhooks.tenants t JOIN webhooks.policies ON name = t.policy WHERE t.tenant = s.tenant),
        (SELECT name FROM webhooks.tenants t JOIN webhooks.policies ON name = t.policy WHERE t.tenant = '*'),
        'strict');
END;

CREATE FUNCTION webhooks._apply_policy(INOUT s webhooks._subscription)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    SELECT * INTO s.policy, s.timeout, s.max_attempts, s.retry_base, s.retry_cap, s.retry_on, s.succeed_on, s.disable_on
    FROM webhooks._rules_for(s);
END
$$;

CREATE FUNCTION webhooks._is_outdated(s webhooks._subscription, r webhooks.policies) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (s.policy, s.timeout, s.max_attempts, s.retry_base, s.retry_cap, s.retry_on, s.succeed_on, s.disable_on)
           <> (r.name, r.timeout, r.max_attempts, r.retry_base, r.retry_cap, r.retry_on, r.succeed_on, r.disable_on);

-- The subscriptions of these tenants, and those with these ids, that do not have the values they should.
CREATE FUNCTION webhooks._outdated(tenants text[], ids text[] DEFAULT NULL) RETURNS text[]
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
    SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT (c.s).id
                 FROM (SELECT s FROM webhooks._subscription s WHERE '*' = ANY (tenants)
                       UNION ALL
                       SELECT s FROM webhooks._subscription s WHERE s.tenant = ANY (tenants)
                       UNION ALL
                       SELECT s FROM webhooks._subscription s WHERE s.id = ANY (ids) OFFSET 0) c,
                      webhooks._rules_for(c.s) r
                 WHERE webhooks._is_outdated(c.s, r));
END
$$;

-- After a change to shorter delays, no retry waits longer than one that failed just now would. A Retry-After still
-- holds the subscription.
CREATE FUNCTION webhooks._shorten_waits(was webhooks._subscription, s webhooks._subscription) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF s.retry_base < was.retry_base OR s.retry_cap < was.retry_cap THEN
        UPDATE webhooks._queue q
        SET due = least(q.due, webhooks._now() + interval '1 microsecond' * webhooks._backoff(
            webhooks._micros(s.retry_base), webhooks._micros(s.retry_cap), q.spent))
        WHERE q.subscription_key = webhooks._subscription_key(s.id) AND q.lane = 'r' AND NOT q.limited;
    END IF;
END
$$;

-- Gives a subscription its policy's present values when `overrides` is updated. An UPDATE of the values themselves
-- would turn them into overrides. The trigger sees the row's latest version, and so keeps whatever was set on it
-- meanwhile.
CREATE FUNCTION webhooks._follow_policy() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF webhooks._is_own_write(TG_TABLE_SCHEMA, TG_OP) THEN
        NEW := webhooks._apply_policy(NEW);
        PERFORM webhooks._shorten_waits(OLD, NEW), webhooks._changed('subscription', NEW.id);
    END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER follow_policy BEFORE UPDATE OF overrides ON webhooks._subscription
    FOR EACH ROW EXECUTE FUNCTION webhooks._follow_policy();
ALTER TABLE webhooks._subscription ENABLE ALWAYS TRIGGER follow_policy;

-- Call this after a change to the policy of a tenant, or with '*' after any wider change.
CREATE FUNCTION webhooks._policy_changed(of_tenant text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    outdated text[] := webhooks._outdated(ARRAY[of_tenant]);
BEGIN
    UPDATE webhooks._subscription SET overrides = overrides WHERE id = ANY (outdated);
    INSERT INTO webhooks._change (kind, tenant) VALUES ('policy', of_tenant);
    PERFORM webhooks._signal();
END
$$;

-- A transaction that changes a policy and one that subscribes do not see each other's rows, and neither waits for the
-- other. The worker hears of both commits, and calls this before it reads the subscriptions again.
CREATE FUNCTION webhooks._catch_up_with_policies(tenants text[], ids text[]) RETURNS text[]
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    outdated text[] := webhooks._outdated(tenants, ids);
    free text[];
BEGIN
    IF outdated = '{}' OR NOT (SELECT active FROM webhooks._worker_mode) THEN
        RETURN ARRAY[]::text[];
    END IF;
    free := ARRAY(SELECT id FROM webhooks._subscription WHERE id = ANY (outdated) FOR UPDATE SKIP LOCKED);
    UPDATE webhooks._subscription SET overrides = overrides WHERE id = ANY (free);
    -- A row that a user has locked is looked at again with the next change.
    INSERT INTO webhooks._change (kind, subscription_id)
    SELECT 'subscription', id FROM (SELECT unnest(outdated) EXCEPT SELECT unnest(free)) locked (id);
    RETURN free;
END
$$;
