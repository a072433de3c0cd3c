-- Writes to the table of policies, and to the columns that choose or override a policy.

COMMENT ON TABLE webhooks.policies IS 'What is retried, for how long, and what disables a subscription';

CREATE FUNCTION webhooks._check_policy() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET webhooks_error.table_name = policies AS $$
BEGIN
    IF NOT webhooks._is_own_write(TG_TABLE_SCHEMA, TG_OP) THEN
        -- Logical replication starts by copying every row, and this database has the built-in ones already.
        RETURN CASE WHEN TG_OP = 'INSERT' AND webhooks._is_built_in(NEW.name) THEN NULL ELSE coalesce(NEW, OLD) END;
    END IF;
    IF TG_OP = 'TRUNCATE' OR webhooks._is_built_in(OLD.name) THEN
        PERFORM webhooks._fail('42501', 'the policies strict and patient cannot be changed or deleted',
                               'Insert a policy of your own, and name it in webhooks.tenants.');
    END IF;
    IF TG_OP <> 'DELETE' THEN
        PERFORM webhooks._check_present('name', NEW.name);
        NEW.name := webhooks._clean_name('name', NEW.name);
        -- The same spelling is left to the primary key, so that ON CONFLICT works.
        IF EXISTS (SELECT FROM webhooks.policies p
                   WHERE lower(p.name COLLATE "C") = lower(NEW.name COLLATE "C")
                         AND p.name <> NEW.name AND p.name IS DISTINCT FROM OLD.name) THEN
            PERFORM webhooks._fail('23505', format('the policy name "%s" is taken', NEW.name),
                                   'Names of policies ignore case.', 'name');
        END IF;
        SELECT coalesce(NEW.timeout, d.timeout), coalesce(NEW.max_attempts, d.max_attempts),
               coalesce(NEW.retry_base, d.retry_base), coalesce(NEW.retry_cap, d.retry_cap),
               coalesce(c.retry_on, d.retry_on), coalesce(c.succeed_on, d.succeed_on),
               CASE WHEN c.disable_on IS NULL
                    THEN webhooks._without_statuses(d.disable_on, c.retry_on || c.succeed_on)
                    WHEN c.disable_on = OLD.disable_on AND (c.retry_on, c.succeed_on) <> (OLD.retry_on, OLD.succeed_on)
                    THEN webhooks._without_statuses(c.disable_on, c.retry_on || c.succeed_on)
                    ELSE c.disable_on END
        INTO NEW.timeout, NEW.max_attempts, NEW.retry_base, NEW.retry_cap, NEW.retry_on, NEW.succeed_on, NEW.disable_on
        FROM webhooks.policies d,
             webhooks._clean_rules(NEW.timeout, NEW.max_attempts, NEW.retry_base, NEW.retry_cap, NEW.retry_on,
                                   NEW.succeed_on, NEW.disable_on) c
        WHERE d.name = 'strict';
    END IF;
    RETURN coalesce(NEW, OLD);
END
$$;
CREATE TRIGGER check_row BEFORE INSERT OR UPDATE OR DELETE ON webhooks.policies
    FOR EACH ROW EXECUTE FUNCTION webhooks._check_policy();
CREATE TRIGGER check_truncate BEFORE TRUNCATE ON webhooks.policies EXECUTE FUNCTION webhooks._check_policy();

-- This runs after the write, which has by then waited for every transaction that was about to use the old name.
CREATE FUNCTION webhooks._policy_written() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET webhooks_error.table_name = policies AS $$
BEGIN
    IF NOT webhooks._is_own_write(TG_TABLE_SCHEMA, TG_OP) THEN
        RETURN NULL;
    END IF;
    IF NEW.name IS DISTINCT FROM OLD.name
       AND (EXISTS (SELECT FROM webhooks.tenants t WHERE t.policy = OLD.name)
            OR EXISTS (SELECT FROM webhooks._subscription s WHERE s.policy = OLD.name)) THEN
        PERFORM webhooks._fail('23503', format('policy "%s" is in use', OLD.name),
                               'First give its tenants and subscriptions another policy.', 'name');
    END IF;
    PERFORM webhooks._policy_changed('*');
    RETURN NULL;
END
$$;
CREATE TRIGGER pass_on AFTER UPDATE OR DELETE ON webhooks.policies
    FOR EACH ROW EXECUTE FUNCTION webhooks._policy_written();
CREATE TRIGGER audit_row AFTER INSERT OR UPDATE OR DELETE ON webhooks.policies
    FOR EACH ROW EXECUTE FUNCTION webhooks._audit_write('policy', 'name');
ALTER TABLE webhooks.policies
    ENABLE ALWAYS TRIGGER check_row, ENABLE ALWAYS TRIGGER check_truncate, ENABLE ALWAYS TRIGGER pass_on,
    ENABLE ALWAYS TRIGGER audit_row;

CREATE FUNCTION webhooks._tenant_written() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT webhooks._is_own_write(TG_TABLE_SCHEMA, TG_OP) THEN
        RETURN NULL;
    ELSIF TG_OP = 'TRUNCATE' THEN
        PERFORM webhooks._policy_changed('*');
    ELSIF (NEW.tenant, NEW.policy) IS DISTINCT FROM (OLD.tenant, OLD.policy) THEN
        PERFORM webhooks._policy_changed(tenant)
        FROM (SELECT OLD.tenant WHERE OLD.policy IS NOT NULL UNION SELECT NEW.tenant WHERE NEW.policy IS NOT NULL) t;
    END IF;
    RETURN NULL;
END
$$;
CREATE TRIGGER pass_on AFTER INSERT OR UPDATE OR DELETE ON webhooks.tenants
    FOR EACH ROW EXECUTE FUNCTION webhooks._tenant_written();
CREATE TRIGGER pass_on_truncate AFTER TRUNCATE ON webhooks.tenants EXECUTE FUNCTION webhooks._tenant_written();
ALTER TABLE webhooks.tenants ENABLE ALWAYS TRIGGER pass_on, ENABLE ALWAYS TRIGGER pass_on_truncate;

-- Its argument is a column that an UPDATE names. A null, which is also what DEFAULT gives, ends the override.
CREATE FUNCTION webhooks._note_override() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF webhooks._is_own_write(TG_TABLE_SCHEMA, TG_OP) THEN
        NEW.overrides := ARRAY(SELECT unnest(array_remove(NEW.overrides, TG_ARGV[0])) COLLATE "C"
                               UNION ALL
                               SELECT TG_ARGV[0]
                               WHERE webhooks._optional(webhooks._subscription_jsonb(NEW) ->> TG_ARGV[0]) IS NOT NULL
                               ORDER BY 1);
    END IF;
    RETURN NEW;
END
$$;

-- Only a trigger on one column can tell that SET named it with the value that it already had. Triggers fire in the
-- order of their names, so these come before check_update.
DO $$
DECLARE
    setting text;
BEGIN
    FOR setting IN SELECT CASE attname WHEN 'name' THEN 'policy' ELSE attname END FROM pg_attribute
                   WHERE attrelid = 'webhooks.policies'::regclass AND attnum > 0
    LOOP
        EXECUTE format('CREATE TRIGGER %I BEFORE UPDATE OF %I ON webhooks._subscription
                        FOR EACH ROW EXECUTE FUNCTION webhooks._note_override(%2$L)', 'assign_' || setting, setting);
        EXECUTE format('ALTER TABLE webhooks._subscription ENABLE ALWAYS TRIGGER %I', 'assign_' || setting);
    END LOOP;
END
$$;
