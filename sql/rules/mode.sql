-- Whether this database may send, and for how long it keeps things.

-- Everything before this is past the retention that the setting names. Null for a setting that is off.
CREATE FUNCTION webhooks._cutoff(setting text) RETURNS timestamptz LANGUAGE sql STABLE
    RETURN now() - nullif(current_setting('webhooks.' || setting), '')::interval;

-- A database sends only where it was activated. One that has never had a subscription is fresh: it drains
-- its outbox, but for rows older than the extension, which a restore has brought ahead of its stamp.
CREATE VIEW webhooks._worker_mode AS
SELECT a.active, f.fresh, CASE WHEN NOT a.active THEN i.installed_at END AS restored_before,
       'relay' <> ALL (c.off) AS relay, 'fanout' <> ALL (c.off) AS fanout, 'delivery' <> ALL (c.off) AS delivery,
       webhooks._micros(current_setting('webhooks.delivery_retention')::interval) AS retention,
       a.activated_at
FROM webhooks._installation i,
     (SELECT coalesce(bool_and(identity = webhooks._identity()), false) AS active, max(activated_at) AS activated_at
      FROM webhooks._activation) a,
     (SELECT ARRAY(SELECT name FROM webhooks._control WHERE NOT enabled) AS off) c,
     LATERAL (SELECT a.activated_at IS NULL AND i.identity = webhooks._identity()
                     AND NOT EXISTS (SELECT FROM webhooks._subscription) AS fresh) f;
