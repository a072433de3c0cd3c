-- Sending again, giving up, and erasing.
--
-- The defaults chr(1), 4713 BC and 294276 stand for a selector that is left out. _selector_value says why.

CREATE OR REPLACE FUNCTION webhooks.replay(
    delivery_id text DEFAULT chr(1), subscription_id text DEFAULT chr(1), event_id text DEFAULT chr(1),
    tenant text DEFAULT chr(1), event_type text DEFAULT chr(1), since timestamptz DEFAULT NULL,
    until timestamptz DEFAULT NULL, include text DEFAULT 'dead', rate double precision DEFAULT NULL,
    reason text DEFAULT NULL, dry_run boolean DEFAULT false) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET plan_cache_mode = force_custom_plan SET cursor_tuple_fraction = 1 AS $$
DECLARE
    s webhooks._selector;
    picks refcursor;
    queued bigint;
BEGIN
    PERFORM webhooks._require_control('replay');
    include := lower(webhooks._trim(coalesce(include, 'dead')));
    IF include NOT IN ('dead', 'missing', 'all') THEN
        PERFORM webhooks._fail('22023', 'include must be dead, missing or all',
                               'Leave it out to replay dead letters.', 'include');
    END IF;
    PERFORM webhooks._check_range('rate', rate, 0.001, 1000000000);
    s := webhooks._checked_selector(delivery_id, subscription_id, event_id, tenant, event_type, since, until);
    PERFORM webhooks._check_present('dry_run', dry_run);
    IF NOT dry_run THEN
        PERFORM webhooks._lock_for_recovery(s.tenant);
    END IF;

    OPEN picks FOR
        SELECT d.event_at, d.subscription_key, CASE d.lane WHEN 'd' THEN 'dead' ELSE 'finished' END
        FROM webhooks._selected_deliveries(s) d
        JOIN webhooks._subscription x ON x.id = d.subscription_id AND x.tenant = d.tenant
        WHERE NOT d.erased
              AND CASE WHEN s.delivery_id IS NOT NULL THEN d.lane = 'd' OR d.lane IS NULL
                       -- Old tests and challenges are not wanted in bulk, nor an event that was cancelled.
                       WHEN include = 'all' THEN d.lane = 'd' OR d.lane IS NULL AND NOT d.test
                                                                 AND (NOT d.cancelled OR s.event_id IS NOT NULL)
                       ELSE d.lane = 'd' AND include = 'dead' END
        UNION ALL
        SELECT e.at, webhooks._subscription_key(x.id), 'missing'
        FROM webhooks._selected_events(s) e
        JOIN webhooks._subscription_state x ON x.tenant = e.tenant
        WHERE include <> 'dead' AND s.delivery_id IS NULL
              AND (s.subscription_id IS NULL OR x.id = s.subscription_id)
              AND e.payload IS NOT NULL AND NOT e.test
              AND CASE WHEN e.cancelled_at IS NULL THEN e.matched IS NOT NULL ELSE s.event_id IS NOT NULL END
              -- A replay since a time also reaches back to before the subscription.
              AND webhooks._why_not_for(x.event_types, CASE WHEN s.since IS NULL THEN x.gets_from END, x.filter, e.type,
                                        greatest(coalesce(e.published_at, e.created_at), e.deliver_at),
                                        e.payload, x.channels, e.channels) IS NULL
              AND NOT EXISTS (SELECT FROM webhooks._fanout f WHERE f.tenant = e.tenant AND f.event_at = e.at)
              AND NOT EXISTS (SELECT FROM webhooks._delivery d
                              WHERE d.event_at = e.at AND d.subscription_key = webhooks._subscription_key(x.id))
        ORDER BY 1;
    IF dry_run THEN
        RETURN webhooks._apply(NULL, picks);
    END IF;

    queued := webhooks._apply('replay', picks, rate);
    IF queued = 0 AND s.delivery_id IS NOT NULL THEN
        RAISE NOTICE 'delivery "%" was not queued', s.delivery_id
            USING DETAIL = 'It is still pending, its event is erased, its subscription is gone, '
                           'or another selector excludes it.';
    END IF;
    PERFORM webhooks._audit('replay', s.tenant, s.subscription_id, reason, jsonb_strip_nulls(
        to_jsonb(s) || jsonb_build_object('include', include, 'rate', rate, 'count', queued)));
    RETURN queued;
END
$$;
COMMENT ON FUNCTION webhooks.replay IS
    'Queues the selected dead, missing or all deliveries again, behind live traffic. Returns how many.';

CREATE OR REPLACE FUNCTION webhooks.discard(
    delivery_id text DEFAULT chr(1), subscription_id text DEFAULT chr(1), event_id text DEFAULT chr(1),
    tenant text DEFAULT chr(1), event_type text DEFAULT chr(1), since timestamptz DEFAULT '4713-01-01Z BC',
    until timestamptz DEFAULT '294276-01-01Z', pending boolean DEFAULT false, reason text DEFAULT NULL,
    dry_run boolean DEFAULT false) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET plan_cache_mode = force_custom_plan SET cursor_tuple_fraction = 1 AS $$
DECLARE
    s webhooks._selector := webhooks._checked_selector(delivery_id, subscription_id, event_id, tenant, event_type,
                                                       webhooks._selector_value('since', since, '4713-01-01Z BC'),
                                                       webhooks._selector_value('until', until, '294276-01-01Z'));
    -- An event that is not queued yet cannot be cancelled for one subscription alone.
    whole_events boolean := pending AND s.delivery_id IS NULL AND s.subscription_id IS NULL;
    fanning_out timestamptz[];
    picks refcursor;
    discarded bigint := 0;
BEGIN
    PERFORM webhooks._check_present('dry_run', dry_run);
    IF NOT dry_run THEN
        PERFORM webhooks._lock_for_recovery(s.tenant);
    END IF;
    IF whole_events THEN
        PERFORM webhooks._warn_of_sources('discard');
        IF dry_run THEN
            SELECT count(*) INTO discarded FROM webhooks.outbox o
            WHERE webhooks._selects(s, o.id, o.tenant, o.type, o.subject, coalesce(o.published_at, o.created_at));
        ELSE
            discarded := webhooks._withdraw(s, erase => false);
        END IF;
        fanning_out := ARRAY(SELECT e.at FROM webhooks._selected_events(s) e
                             JOIN webhooks._fanout f ON f.tenant = e.tenant AND f.event_at = e.at);
        discarded := discarded + CASE WHEN dry_run THEN cardinality(fanning_out)
                                      ELSE webhooks._stop_fanout(fanning_out) END;
    END IF;

    OPEN picks FOR
        SELECT d.event_at, d.subscription_key, NULL::text FROM webhooks._selected_deliveries(s) d
        WHERE CASE WHEN pending THEN d.lane IS NOT NULL ELSE d.lane = 'd' END;
    IF dry_run THEN
        RETURN discarded + webhooks._apply(NULL, picks);
    END IF;

    discarded := discarded + webhooks._apply(CASE WHEN whole_events THEN 'cancel' ELSE 'discard' END, picks);
    -- An event that is named is cancelled even if nothing of it waits, so that no later subscription gets it.
    IF whole_events AND s.event_id IS NOT NULL THEN
        PERFORM webhooks._mark_cancelled(ARRAY(SELECT e.at FROM webhooks._selected_events(s) e));
    END IF;
    PERFORM webhooks._audit('discard', s.tenant, s.subscription_id, reason, jsonb_strip_nulls(
        to_jsonb(s) || jsonb_build_object('pending', pending, 'count', discarded)));
    RETURN discarded;
END
$$;
COMMENT ON FUNCTION webhooks.discard IS
    'Resolves the selected dead letters, and with pending cancels what waits too. Returns how many.';

CREATE OR REPLACE FUNCTION webhooks.erase(
    tenant text DEFAULT chr(1), subject text DEFAULT chr(1), event_id text DEFAULT chr(1), reason text DEFAULT NULL,
    event_type text DEFAULT chr(1), since timestamptz DEFAULT '4713-01-01Z BC',
    until timestamptz DEFAULT '294276-01-01Z') RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET plan_cache_mode = force_custom_plan SET cursor_tuple_fraction = 1 AS $$
DECLARE
    s webhooks._selector;
    picks refcursor;
    erased bigint := 0;
BEGIN
    tenant := webhooks._selector_value('tenant', tenant, chr(1));
    subject := webhooks._selector_value('subject', subject, chr(1));
    event_id := webhooks._selector_value('event_id', event_id, chr(1));
    s.event_type := webhooks._trim(webhooks._selector_value('event_type', event_type, chr(1)));
    s.since := webhooks._selector_value('since', since, '4713-01-01Z BC');
    s.until := webhooks._selector_value('until', until, '294276-01-01Z');
    IF s IS NULL AND num_nonnulls(tenant, subject, event_id) = 0 THEN
        PERFORM webhooks._fail('22023', 'at least one selector is required',
                               'Give tenant, subject, event_id, event_type, since or until.');
    END IF;
    PERFORM webhooks._check_type_and_times(s);
    PERFORM webhooks._check_text('subject', subject), webhooks._check_text('event_id', event_id);
    SELECT webhooks._checked_tenant(tenant), subject, event_id INTO s.tenant, s.subject, s.event_id;
    IF s.tenant IS NULL AND num_nonnulls(subject, event_id) > 0 THEN
        s.tenant := webhooks._tenant_of_events(s);
    END IF;

    -- A type or a time alone selects among all of the caller's tenants.
    IF s.tenant IS NOT NULL OR num_nonnulls(subject, event_id) = 0 THEN
        PERFORM webhooks._lock_for_recovery(s.tenant);
        erased := webhooks._withdraw(s, erase => true);
        OPEN picks FOR
            SELECT e.at, NULL::bigint, NULL::text FROM webhooks._selected_events(s) e
            WHERE e.payload IS NOT NULL;
        erased := erased + webhooks._apply('erase', picks);
    END IF;

    PERFORM webhooks._warn_of_sources('erase');

    -- The subject may name a person. Its hash is enough to show that a request was met.
    PERFORM webhooks._audit('erase', s.tenant, NULL, reason, jsonb_strip_nulls(jsonb_build_object(
        'event_id', event_id, 'subject_sha256', encode(sha256(convert_to(subject, 'UTF8')), 'hex'),
        'event_type', s.event_type, 'since', s.since, 'until', s.until, 'count', erased)));
    RETURN erased;
END
$$;
COMMENT ON FUNCTION webhooks.erase IS
    'Removes the payloads of the selected events, which are never sent again. Returns how many events.';
