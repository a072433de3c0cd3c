-- What was published, what became of it, and each request that was made.

CREATE OR REPLACE VIEW webhooks.events WITH (security_barrier) AS
SELECT id, tenant, type, payload, version, ordering_key, subject, deliver_at, created_at, at AS relayed_at
FROM webhooks._event
WHERE webhooks._sees(tenant);
COMMENT ON VIEW webhooks.events IS 'Events that have left the outbox. An erased event has a null payload.';

CREATE OR REPLACE VIEW webhooks.deliveries WITH (security_barrier) AS
SELECT d.id, e.id AS event_id, e.type AS event_type, d.subscription_id, e.tenant, d.state, d.attempts,
       d.event_at AS created_at,
       CASE WHEN d.lane <> 'd' THEN d.at END AS next_attempt_at,
       CASE WHEN d.lane <> 'd' THEN coalesce((SELECT coalesce(o.hold, o.fault) FROM webhooks._owed o
                                              WHERE o.id = d.id),
                                             (SELECT webhooks._stall('delivery')))
       END COLLATE "default" AS waiting_on,
       d.last_status::integer, d.last_error,
       CASE WHEN d.state <> 'pending' THEN d.at END AS finished_at
FROM webhooks._delivery d
JOIN webhooks._event e ON e.at = d.event_at
WHERE d.state IS NOT NULL AND webhooks._sees(e.tenant);
COMMENT ON VIEW webhooks.deliveries IS 'One row for each event and subscription, with its state and what it waits on.';

CREATE OR REPLACE VIEW webhooks.dead_letters WITH (security_barrier) AS
SELECT q.id, e.id AS event_id, e.type AS event_type, q.subscription_id, e.tenant, text 'dead' COLLATE "C" AS state,
       q.attempts, q.event_at AS created_at, NULL::timestamptz AS next_attempt_at, NULL::text AS waiting_on,
       q.last_status::integer, q.last_error, q.due AS finished_at
FROM webhooks._queue q
JOIN webhooks._event e ON e.at = q.event_at
WHERE q.lane = 'd' AND webhooks._sees(e.tenant);
COMMENT ON VIEW webhooks.dead_letters IS 'Dead deliveries that have been neither replayed nor discarded.';

CREATE OR REPLACE VIEW webhooks.attempts WITH (security_barrier) AS
SELECT h.attempt_id AS id, h.delivery_id, h.subscription_id,
       CASE WHEN NOT h.probe THEN h.attempts END AS number,
       string_to_array(h.key_ids, ',') AS key_ids, h.at AS started_at,
       h.duration_us * interval '1 microsecond' AS duration, h.status::integer, h.error, h.remote_ip,
       h.tls_version, encode(h.cert_sha256, 'hex') AS cert_sha256, h.egress_profile,
       e.id AS event_id, e.tenant, h.event_at AS delivery_created_at
FROM webhooks._history h
JOIN webhooks._event e ON e.at = h.event_at
WHERE h.attempt_id IS NOT NULL AND webhooks._sees(e.tenant);
COMMENT ON VIEW webhooks.attempts IS 'Every try at a delivery. A failed breaker probe has no number.';

-- Lets ORDER BY and LIMIT through the barrier of every view that calls _sees.
CREATE FUNCTION webhooks._top_n(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_top_n';
ALTER FUNCTION webhooks._sees SUPPORT webhooks._top_n;
