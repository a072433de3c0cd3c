-- The tables that administrators write, activation, and the audit log.

COMMENT ON TABLE webhooks.tenants IS 'Limits, weights and policies of tenants; the row * sets the defaults';
COMMENT ON TABLE webhooks.egress_profiles IS 'Private networks, ports, proxies and certificates opened to tenants';

CREATE FUNCTION webhooks._check_tenant() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET webhooks_error.table_name = tenants AS $$
BEGIN
    IF NOT webhooks._is_own_write(TG_TABLE_SCHEMA, TG_OP) THEN
        RETURN NEW;
    END IF;
    IF webhooks._trim(NEW.tenant) = '*' THEN
        NEW.tenant := '*';
    END IF;
    PERFORM webhooks._check_present('tenant', NEW.tenant), webhooks._check_text('tenant', NEW.tenant),
            webhooks._check_range('weight', NEW.weight, 1, 1000),
            webhooks._check_range('max_subscriptions', NEW.max_subscriptions, 0, 1000000000),
            webhooks._check_limits(NEW.max_concurrency, NEW.rate_limit, NEW.rate_period);
    NEW.policy := webhooks._policy_named(NEW.policy);
    RETURN NEW;
END
$$;
CREATE TRIGGER check_row BEFORE INSERT OR UPDATE ON webhooks.tenants
    FOR EACH ROW EXECUTE FUNCTION webhooks._check_tenant();

CREATE FUNCTION webhooks._check_profile() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET webhooks_error.table_name = egress_profiles AS $$
BEGIN
    IF NOT webhooks._is_own_write(TG_TABLE_SCHEMA, TG_OP) THEN
        RETURN NEW;
    END IF;
    PERFORM webhooks._check_present('name', NEW.name);
    NEW.name := webhooks._clean_name('name', NEW.name);
    NEW.networks := webhooks._clean_list('networks', NEW.networks, 0, 1000);
    NEW.ports := webhooks._clean_list('ports', NEW.ports, 1, 1000);
    NEW.tenants := webhooks._clean_list('tenants', webhooks._trim_each(NEW.tenants), 0, 100000);
    NEW.proxy := webhooks._optional(NEW.proxy);
    NEW.ca_file := webhooks._optional(NEW.ca_file);
    NEW.client_cert_file := webhooks._optional(NEW.client_cert_file);
    NEW.client_key_file := webhooks._optional(NEW.client_key_file);
    PERFORM webhooks._check_range('a port in ports', port, 1, 65535) FROM unnest(NEW.ports) port;
    PERFORM webhooks._check_text('a tenant in tenants', tenant) FROM unnest(NEW.tenants) tenant;
    PERFORM webhooks._check_text('proxy', NEW.proxy);
    IF (NEW.client_cert_file IS NULL) <> (NEW.client_key_file IS NULL) THEN
        PERFORM webhooks._fail('22023', 'client_cert_file and client_key_file must be set together',
                               'If one file holds both, name it in both columns.',
                               CASE WHEN NEW.client_key_file IS NULL THEN 'client_key_file' ELSE 'client_cert_file' END);
    END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER check_row BEFORE INSERT OR UPDATE ON webhooks.egress_profiles
    FOR EACH ROW EXECUTE FUNCTION webhooks._check_profile();

-- Its arguments are the kind of change for the worker, empty for none, and the table's key.
CREATE FUNCTION webhooks._audit_write() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET IntervalStyle = postgres AS $$
BEGIN
    IF webhooks._is_own_write(TG_TABLE_SCHEMA, TG_OP) THEN
        PERFORM webhooks._require_global();
        -- A proxy's URL may hold a password, and the catalogue's texts are long.
        PERFORM webhooks._audit(TG_TABLE_NAME || '.' || lower(TG_OP COLLATE "C"), NULL, NULL, NULL,
                                jsonb_strip_nulls(jsonb_build_object(
                                    TG_ARGV[1], coalesce(to_jsonb(NEW), to_jsonb(OLD)) -> TG_ARGV[1],
                                    'changes', webhooks._differences(to_jsonb(OLD), to_jsonb(NEW),
                                                                     '{proxy,description,schema,example}'))));
    END IF;
    -- A replicated write needs no new row of _change, since the one that was made at its source is replicated too.
    IF TG_ARGV[0] <> '' AND (NOT webhooks._in_logical_worker() OR pg_trigger_depth() > 1) THEN
        PERFORM webhooks._changed(TG_ARGV[0]);
    END IF;
    RETURN NULL;
END
$$;
CREATE TRIGGER audit_row AFTER INSERT OR UPDATE OR DELETE ON webhooks.tenants
    FOR EACH ROW EXECUTE FUNCTION webhooks._audit_write('tenants', 'tenant');
CREATE TRIGGER audit_truncate AFTER TRUNCATE ON webhooks.tenants
    EXECUTE FUNCTION webhooks._audit_write('tenants', 'tenant');
CREATE TRIGGER audit_row AFTER INSERT OR UPDATE OR DELETE ON webhooks.egress_profiles
    FOR EACH ROW EXECUTE FUNCTION webhooks._audit_write('profiles', 'name');
CREATE TRIGGER audit_truncate AFTER TRUNCATE ON webhooks.egress_profiles
    EXECUTE FUNCTION webhooks._audit_write('profiles', 'name');

-- Otherwise a write under session_replication_role = replica would reach neither the worker nor the audit log.
ALTER TABLE webhooks.tenants
    ENABLE ALWAYS TRIGGER check_row, ENABLE ALWAYS TRIGGER audit_row, ENABLE ALWAYS TRIGGER audit_truncate;
ALTER TABLE webhooks.egress_profiles
    ENABLE ALWAYS TRIGGER check_row, ENABLE ALWAYS TRIGGER audit_row, ENABLE ALWAYS TRIGGER audit_truncate,
    ENABLE ALWAYS TRIGGER profiles_changed;

CREATE OR REPLACE FUNCTION webhooks.activate() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhooks._require_global();
    IF NOT (SELECT active FROM webhooks._worker_mode) THEN
        -- Both servers would send, and the worker's writes would collide with the rows that still arrive.
        PERFORM webhooks._fail('55000', format('this database still follows another, through the subscription %I', s.subname),
                               format('Let it catch up, and run ALTER SUBSCRIPTION %I DISABLE first.', s.subname))
        FROM pg_subscription s JOIN pg_subscription_rel r ON r.srsubid = s.oid
        WHERE s.subenabled AND r.srrelid = 'webhooks._event'::regclass;
        DELETE FROM webhooks._activation;
        INSERT INTO webhooks._activation (identity, activated_at) VALUES (webhooks._identity(), webhooks._stamp());
        PERFORM webhooks._audit('activate', NULL, NULL), webhooks._changed('activation');
    END IF;
END
$$;
COMMENT ON FUNCTION webhooks.activate IS 'Lets a restored, copied or upgraded database send';

CREATE OR REPLACE VIEW webhooks.audit_log WITH (security_barrier) AS
SELECT a.at, a.role, a.session_role, a.actor, a.action, a.tenant, a.subscription_id, a.reason, a.detail
FROM webhooks._audit a
WHERE webhooks._sees(a.tenant);
COMMENT ON VIEW webhooks.audit_log IS 'Who did what, for every administrative act';

CREATE TRIGGER refuse_write INSTEAD OF INSERT OR UPDATE OR DELETE ON webhooks.audit_log
    FOR EACH ROW EXECUTE FUNCTION webhooks._refuse_write('Records end only through webhooks.audit_retention.');
