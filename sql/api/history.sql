-- What was published, what became of it, and each request that was made. The calls of _implies let a condition on an id
-- reach the indexes.

CREATE OR REPLACE VIEW webhooks.events WITH (security_barrier) AS
SELECT id, tenant, type, payload, version, ordering_key, subject, deliver_at, created_at, at AS relayed_at,
       channels
FROM webhooks._event e
WHERE webhooks._sees(tenant)
      AND webhooks._implies(e.id, webhooks._id_key(e.id) = ANY (webhooks._id_keys(ARRAY[e.id])))
      AND webhooks._implies(e.id, webhooks._implies(
          e.tenant, webhooks._id_digest(e.id, e.tenant) = webhooks._id_digest(e.id, e.tenant)));
COMMENT ON VIEW webhooks.events IS 'Events that have left the outbox. An erased event has a null payload.';

-- The three views below make the ids from the keys that are stored. The names are an outer join so that a query which
-- shows no id can leave them out.

CREATE OR REPLACE VIEW webhooks.deliveries WITH (security_barrier) AS
SELECT delivery.id, e.id AS event_id, e.type AS event_type, n.id AS subscription_id, e.tenant, d.state, d.attempts,
       d.event_at AS created_at,
       CASE WHEN d.lane <> 'd' THEN d.at END AS next_attempt_at,
       CASE WHEN d.lane <> 'd'
            THEN coalesce(
                (SELECT text 'activation' WHERE webhooks._stall('delivery') = 'activation'),
                (SELECT coalesce(webhooks._hold(d.lane, d.at > webhooks._now(), d.limited,
                                                g.ordered AND EXISTS (SELECT FROM webhooks._queue head
                                                                      WHERE head.subscription_key = d.subscription_key
                                                                            AND head.order_key = d.order_key
                                                                            AND head.event_at < d.event_at),
                                                g.barred, g.stopped, g.slowed), g.fault)
                 FROM webhooks._subscription_holds g WHERE g.id = n.id),
                (SELECT webhooks._stall('delivery')))
       END COLLATE "default" AS waiting_on,
       d.last_status::integer, d.last_error,
       CASE WHEN d.state <> 'pending' THEN d.at END AS finished_at, d.last_detail
FROM webhooks._delivery d
JOIN webhooks._event e ON e.at = d.event_at
LEFT JOIN webhooks._subscription_name n ON n.key = d.subscription_key
CROSS JOIN LATERAL (SELECT webhooks._delivery_id(e.created_at, e.tenant, e.id, n.id)) delivery (id)
WHERE d.state IS NOT NULL AND webhooks._sees(e.tenant)
      AND webhooks._same_time(d.event_at, e.at)
      AND webhooks._implies(e.id, webhooks._id_key(e.id) = ANY (webhooks._id_keys(ARRAY[e.id])))
      AND webhooks._implies(e.id, webhooks._implies(
          e.tenant, webhooks._id_digest(e.id, e.tenant) = webhooks._id_digest(e.id, e.tenant)))
      AND webhooks._implies(n.id, d.subscription_key = webhooks._subscription_key(n.id))
      AND webhooks._implies(delivery.id, e.at = ANY (webhooks._events_of(ARRAY[delivery.id])));
COMMENT ON VIEW webhooks.deliveries IS 'One row for each event and subscription, with its state and what it waits on.';

CREATE OR REPLACE VIEW webhooks.dead_letters WITH (security_barrier) AS
SELECT delivery.id, e.id AS event_id, e.type AS event_type, n.id AS subscription_id, e.tenant,
       text 'dead' COLLATE "C" AS state, q.attempts, q.event_at AS created_at, NULL::timestamptz AS next_attempt_at,
       NULL::text AS waiting_on, q.last_status::integer, q.last_error, q.due AS finished_at, q.last_detail
FROM webhooks._queue q
JOIN webhooks._event e ON e.at = q.event_at
LEFT JOIN webhooks._subscription_name n ON n.key = q.subscription_key
CROSS JOIN LATERAL (SELECT webhooks._delivery_id(e.created_at, e.tenant, e.id, n.id)) delivery (id)
WHERE q.lane = 'd' AND webhooks._sees(e.tenant)
      AND webhooks._same_time(q.event_at, e.at)
      AND webhooks._implies(e.id, webhooks._id_key(e.id) = ANY (webhooks._id_keys(ARRAY[e.id])))
      AND webhooks._implies(e.id, webhooks._implies(
          e.tenant, webhooks._id_digest(e.id, e.tenant) = webhooks._id_digest(e.id, e.tenant)))
      AND webhooks._implies(n.id, q.subscription_key = webhooks._subscription_key(n.id))
      AND webhooks._implies(delivery.id, e.at = ANY (webhooks._events_of(ARRAY[delivery.id])));
COMMENT ON VIEW webhooks.dead_letters IS 'Dead deliveries that have been neither replayed nor discarded.';

CREATE OR REPLACE VIEW webhooks.attempts WITH (security_barrier) AS
SELECT coalesce(h.attempt_id, webhooks._attempt_id(h.event_at, h.subscription_key, h.at)) AS id,
       delivery.id AS delivery_id, n.id AS subscription_id,
       CASE WHEN NOT h.probe THEN h.attempts END AS number,
       string_to_array(c.key_ids, ',') AS key_ids, h.at AS started_at,
       h.duration_us * interval '1 microsecond' AS duration, h.status::integer, h.error, c.remote_ip,
       c.tls_version, encode(c.cert_sha256, 'hex') AS cert_sha256, c.egress_profile,
       e.id AS event_id, e.tenant, h.event_at AS delivery_created_at, h.detail, h.location, h.response
FROM webhooks._history h
JOIN webhooks._event e ON e.at = h.event_at
LEFT JOIN webhooks._subscription_name n ON n.key = h.subscription_key
LEFT JOIN webhooks._attempt_context c ON c.key = h.context_key
CROSS JOIN LATERAL (SELECT webhooks._delivery_id(e.created_at, e.tenant, e.id, n.id)) delivery (id)
WHERE h.duration_us IS NOT NULL AND webhooks._sees(e.tenant)
      AND webhooks._same_time(h.event_at, e.at)
      AND webhooks._implies(e.id, webhooks._id_key(e.id) = ANY (webhooks._id_keys(ARRAY[e.id])))
      AND webhooks._implies(e.id, webhooks._implies(
          e.tenant, webhooks._id_digest(e.id, e.tenant) = webhooks._id_digest(e.id, e.tenant)))
      AND webhooks._implies(n.id, h.subscription_key = webhooks._subscription_key(n.id))
      AND webhooks._implies(delivery.id, e.at = ANY (webhooks._events_of(ARRAY[delivery.id])));
COMMENT ON VIEW webhooks.attempts IS 'Every try at a delivery. One that used no attempt has no number.';

-- Lets ORDER BY and LIMIT through the barrier of every view that calls _sees.
CREATE FUNCTION webhooks._top_n(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_top_n';
ALTER FUNCTION webhooks._sees SUPPORT webhooks._top_n;
