-- Switches that stop one kind of work in this database.

CREATE VIEW webhooks._controls AS
SELECT known.name, coalesce(c.enabled, true) AS enabled, c.reason, c.changed_at, c.changed_by
FROM unnest('{subscribe,test,replay,relay,fanout,delivery}'::text[]) known (name)
LEFT JOIN webhooks._control c USING (name);

CREATE OR REPLACE VIEW webhooks.controls WITH (security_barrier) AS
SELECT * FROM webhooks._controls WHERE webhooks._unconfined();
COMMENT ON VIEW webhooks.controls IS 'The switches of set_control, with who last set each and why.';

CREATE OR REPLACE FUNCTION webhooks.set_control(name text, enabled boolean, reason text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    control text := translate(lower(webhooks._trim(name)), '-_', '');
BEGIN
    PERFORM webhooks._require_global();
    IF NOT EXISTS (SELECT FROM webhooks._controls c WHERE c.name = control) THEN
        PERFORM webhooks._fail('22023', format('there is no control "%s"', left(control, 64)),
                               format('The controls are %s.', string_agg(c.name, ', ' ORDER BY c.name)), 'name')
        FROM webhooks._controls c;
    END IF;
    PERFORM webhooks._check_present('enabled', enabled);

    PERFORM webhooks._audit('set_control', NULL, NULL, reason, jsonb_build_object('name', control, 'enabled', enabled));
    INSERT INTO webhooks._control VALUES (control, enabled, reason, clock_timestamp(), webhooks._caller())
    ON CONFLICT ON CONSTRAINT _control_pkey DO UPDATE
    SET enabled = excluded.enabled, reason = excluded.reason, changed_at = excluded.changed_at,
        changed_by = excluded.changed_by;
    PERFORM webhooks._changed('controls');
END
$$;
COMMENT ON FUNCTION webhooks.set_control IS
    'Turns subscribe, test, replay, relay, fanout or delivery on or off. None stops publishing.';
