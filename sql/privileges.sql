-- Every right on the extension's objects. What is not granted here is for superusers alone.

-- Default privileges of the installing role must not open anything either.
DO $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT 'PUBLIC'
        UNION
        SELECT a.grantee::regrole::text FROM pg_default_acl d, aclexplode(d.defaclacl) a
        WHERE a.grantee NOT IN (0, d.defaclrole) AND pg_get_userbyid(d.defaclrole) = current_user
              AND a.grantee::regrole::text <> quote_ident(current_user)
    LOOP
        EXECUTE format('REVOKE ALL ON SCHEMA webhooks FROM %s', grantee);
        EXECUTE format('REVOKE ALL ON ALL TABLES IN SCHEMA webhooks FROM %s', grantee);
        EXECUTE format('REVOKE ALL ON ALL ROUTINES IN SCHEMA webhooks FROM %s', grantee);
    END LOOP;
END
$$;

GRANT USAGE ON SCHEMA webhooks TO webhooks_publisher, webhooks_manager, webhooks_operator, webhooks_monitor;

-- Views and column defaults call functions with the user's own rights.
GRANT EXECUTE ON FUNCTION webhooks._sees, webhooks._unconfined, webhooks._now, webhooks._subscription_key
    TO webhooks_manager, webhooks_operator, webhooks_monitor;
GRANT EXECUTE ON FUNCTION webhooks._default_tenant TO webhooks_publisher, webhooks_manager, webhooks_operator;

-- Publishing. Some ORMs name every column and send DEFAULT; _admit refuses any other value for created_at and
-- relay_at. SELECT is for RETURNING, and the library keeps a confined role from reading the table with it.
GRANT INSERT (id, tenant, type, payload, version, ordering_key, subject, deliver_at, created_at, relay_at, channels,
              published_at),
      SELECT (id)
    ON webhooks.outbox TO webhooks_publisher;
GRANT EXECUTE ON FUNCTION webhooks._new_id, webhooks._stamp, webhooks._relay_stamp, webhooks._admit
    TO webhooks_publisher;
GRANT EXECUTE ON FUNCTION webhooks.capture TO webhooks_publisher;

-- Subscriptions
GRANT EXECUTE ON FUNCTION
    webhooks.subscribe, webhooks.unsubscribe, webhooks.pause, webhooks.resume, webhooks.rotate, webhooks.set_headers,
    webhooks.set_oauth, webhooks.verify, webhooks.send_test, webhooks.preview, webhooks.check_url, webhooks._master_key_id
    TO webhooks_manager;
GRANT SELECT ON webhooks.subscriptions, webhooks.keys TO webhooks_manager;
GRANT UPDATE (url, event_types, egress_profile, allowed_networks, description, metadata, filter, header_prefix,
              envelope, timeout, max_attempts, retry_base, retry_cap, disable_on, rate_limit, rate_period,
              rate_scope, max_concurrency, ordered, policy, retry_on, succeed_on, template, content_type, channels)
    ON webhooks.subscriptions TO webhooks_manager;
GRANT SELECT ON webhooks.policies TO webhooks_manager, webhooks_operator;
GRANT EXECUTE ON FUNCTION webhooks.retry_now TO webhooks_manager, webhooks_operator;
GRANT SELECT ON webhooks.audit_log TO webhooks_manager, webhooks_operator;

-- The catalogue. It is the same for all tenants, so its trigger refuses a confined operator's writes.
GRANT SELECT ON webhooks.event_types TO webhooks_publisher, webhooks_manager, webhooks_operator;
GRANT EXECUTE ON FUNCTION webhooks.openapi TO webhooks_publisher, webhooks_manager, webhooks_operator;
GRANT INSERT, UPDATE, DELETE ON webhooks.event_types TO webhooks_operator;

-- Operations
GRANT SELECT ON webhooks.error_codes TO webhooks_manager, webhooks_operator, webhooks_monitor;
GRANT SELECT ON webhooks.events, webhooks.deliveries, webhooks.dead_letters, webhooks.attempts
    TO webhooks_manager, webhooks_operator;
GRANT EXECUTE ON FUNCTION webhooks.explain, webhooks._delivery_id, webhooks._attempt_id,
    webhooks._events_of, webhooks._id_key, webhooks._id_keys, webhooks._id_digest
    TO webhooks_manager, webhooks_operator;
GRANT EXECUTE ON FUNCTION webhooks.replay, webhooks.discard, webhooks.erase, webhooks.set_control, webhooks.mark_verified
    TO webhooks_operator;
GRANT SELECT ON webhooks.queue_health, webhooks.tenant_health, webhooks.subscription_health, webhooks.stats
    TO webhooks_manager, webhooks_operator, webhooks_monitor;
GRANT EXECUTE ON FUNCTION webhooks._backlog, webhooks._health_by_tenant, webhooks._subscription_backlog,
    webhooks._hold, webhooks._age, webhooks._age_at_sources, webhooks._stall, webhooks._has_due_events
    TO webhooks_manager, webhooks_operator, webhooks_monitor;
GRANT SELECT ON webhooks.sources TO webhooks_operator, webhooks_monitor;
GRANT EXECUTE ON FUNCTION webhooks._source_states TO webhooks_operator, webhooks_monitor;
GRANT SELECT ON webhooks.alerts, webhooks.controls, webhooks.workers, webhooks.metric_samples
    TO webhooks_operator, webhooks_monitor;
GRANT EXECUTE ON FUNCTION webhooks.reconcile, webhooks.readiness, webhooks.liveness, webhooks.metrics,
    webhooks._alerts, webhooks._workers, webhooks._metric_samples
    TO webhooks_operator, webhooks_monitor;

-- The HTTP server. A token can do what all the roles above can, so only superusers make one.
GRANT USAGE ON SCHEMA webhooks TO webhooks_api;
GRANT EXECUTE ON FUNCTION webhooks._identify, webhooks._serve, webhooks._serve_messages, webhooks.reveal_secret
    TO webhooks_api;
GRANT EXECUTE ON FUNCTION webhooks._hide_parameters, webhooks._note_queue_age TO webhooks_api;
GRANT SELECT ON webhooks.tokens TO webhooks_operator;
GRANT EXECUTE ON FUNCTION webhooks.revoke_token TO webhooks_operator;
