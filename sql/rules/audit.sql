-- What every administrative act leaves behind: a record for people, and a change for the worker.

-- `detail` must hold no secret, header value, URL path or query.
CREATE FUNCTION webhooks._audit(action text, tenant text, subscription_id text, reason text DEFAULT NULL,
                                detail jsonb DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    actor text := nullif(current_setting('webhooks.actor', true), '');
BEGIN
    PERFORM webhooks._check_text('webhooks.actor', actor), webhooks._check_size('reason', reason, 4096);
    INSERT INTO webhooks._audit (at, role, session_role, actor, action, tenant, subscription_id, reason, detail)
    VALUES (webhooks._stamp(), webhooks._caller(), session_user, actor, action, tenant, subscription_id, reason,
            detail);
END
$$;

CREATE FUNCTION webhooks._changed(kind text, subscription_id text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO webhooks._change (kind, subscription_id) VALUES (kind, subscription_id);
    PERFORM webhooks._signal();
END
$$;

-- Ends every act on a subscription.
CREATE FUNCTION webhooks._acted(action text, s webhooks._subscription, reason text, detail jsonb DEFAULT NULL)
    RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhooks._audit(action, s.tenant, s.id, reason, detail), webhooks._changed('subscription', s.id);
END
$$;
