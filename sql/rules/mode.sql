-- Whether this database may send, and for how long it keeps things.

-- Everything before this is past the retention that the setting names. Null for a setting that is off.
CREATE FUNCTION webhooks._cutoff(setting text) RETURNS timestamptz LANGUAGE sql STABLE
    RETURN now() - nullif(current_setting('webhooks.' || setting), '')::interval;

-- Whether logical replication brings this database another one's events. It is true before the first row arrives.
CREATE FUNCTION webhooks._is_replica() RETURNS boolean LANGUAGE sql STABLE
    RETURN EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = 'webhooks._event'::regclass);

-- A database sends only if it was activated under its present identity. One that has never had a subscription, and is
-- no replica, is `fresh`, and only drains its outbox. Even then it leaves rows that are older than the extension, as a
-- restore may still be under way.
CREATE VIEW webhooks._worker_mode AS
SELECT a.active, f.fresh, CASE WHEN NOT a.active THEN i.installed_at END AS restored_before,
       'relay' <> ALL (c.off) AS relay, 'fanout' <> ALL (c.off) AS fanout, 'delivery' <> ALL (c.off) AS delivery,
       webhooks._micros(current_setting('webhooks.delivery_retention')::interval) AS retention,
       a.activated_at, EXISTS (SELECT FROM webhooks._source) AS has_sources
FROM webhooks._installation i,
     (SELECT coalesce(bool_and(identity = webhooks._identity()), false) AS active, max(activated_at) AS activated_at
      FROM webhooks._activation) a,
     (SELECT ARRAY(SELECT name FROM webhooks._control WHERE NOT enabled) AS off) c,
     LATERAL (SELECT a.activated_at IS NULL AND i.identity = webhooks._identity()
                     AND NOT EXISTS (SELECT FROM webhooks._subscription) AND NOT webhooks._is_replica() AS fresh) f;

-- The first subscription or source activates a database that is no copy.
CREATE FUNCTION webhooks._activate_if_fresh(at timestamptz) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO webhooks._activation (identity, activated_at)
    SELECT webhooks._identity(), at
    WHERE NOT EXISTS (SELECT FROM webhooks._activation) AND NOT EXISTS (SELECT FROM webhooks._subscription)
          AND NOT EXISTS (SELECT FROM webhooks._source) AND NOT webhooks._is_replica();
    IF FOUND THEN
        PERFORM webhooks._changed('activation');
    END IF;
END
$$;

-- The latest times that are stored. One that is in the future shows that the clock went back in a restart or a failover.
CREATE FUNCTION webhooks._latest_stamps() RETURNS timestamptz[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN array_remove(ARRAY[(SELECT max(at) FROM webhooks._event), (SELECT max(at) FROM webhooks._audit),
                              (SELECT max(at) FROM webhooks._history WHERE duration_us IS NOT NULL),
                              (SELECT max(least(coalesce(published_at, created_at), relay_at)) FROM webhooks.outbox)], NULL);
END
$$;
