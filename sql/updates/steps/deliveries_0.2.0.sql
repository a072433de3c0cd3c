-- Moves the queue and the history from text ids to fixed-width keys.

ALTER EXTENSION webhooks DROP TABLE webhooks._queue;
ALTER EXTENSION webhooks DROP TABLE webhooks._history;
ALTER TABLE webhooks._queue RENAME TO _old_queue;
ALTER TABLE webhooks._history RENAME TO _old_history;

\ir ../../tables/deliveries.sql

INSERT INTO webhooks._queue (event_at, subscription_key, due, lane, limited, spent, attempts, order_key, replayed_at,
                             last_status, last_error)
SELECT event_at, webhooks._subscription_key(subscription_id), due, lane, limited, spent, attempts, order_key,
       replayed_at, last_status, last_error
FROM webhooks._old_queue;

CREATE TEMP VIEW old_history AS
SELECT h.*, day,
       CASE WHEN attempt_id IS NOT NULL
            THEN hash_record_extended((subscription_id, day, key_ids, remote_ip, tls_version, cert_sha256,
                                       egress_profile), 0) END AS context_key
FROM webhooks._old_history h, LATERAL (SELECT date_bin('24 hours', event_at, '2000-01-01 00:00+00')) midnight (day);

INSERT INTO webhooks._history (event_at, subscription_key, at, context_key, duration_us, attempts, status, probe,
                               was_dead, state, error, attempt_id)
SELECT event_at, webhooks._subscription_key(subscription_id),
       -- The time is now part of the key, and a discard may have come in the microsecond in which an attempt started.
       CASE WHEN attempt_id IS NOT NULL THEN at
            WHEN EXISTS (SELECT FROM webhooks._old_history o
                         WHERE o.delivery_id = h.delivery_id AND o.at = h.at AND o.attempt_id IS NOT NULL OFFSET 0)
            THEN at + interval '1 microsecond' ELSE at END,
       context_key, CASE WHEN attempt_id IS NOT NULL THEN coalesce(duration_us, 0) END, attempts, status, probe,
       was_dead, state, error, attempt_id
FROM pg_temp.old_history h;

CREATE TEMP TABLE old_contexts AS
SELECT DISTINCT context_key, subscription_id, day, key_ids, remote_ip, tls_version, cert_sha256, egress_profile
FROM pg_temp.old_history;

INSERT INTO webhooks._attempt_context
SELECT context_key, webhooks._subscription_key(subscription_id), day, key_ids, remote_ip, tls_version, cert_sha256,
       egress_profile
FROM pg_temp.old_contexts WHERE context_key IS NOT NULL;

INSERT INTO webhooks._subscription_name (key, id, unsubscribed_at)
SELECT webhooks._subscription_key(id), id, CASE WHEN NOT bool_or(subscribed) THEN statement_timestamp() END
FROM (SELECT id, true FROM webhooks._subscription
      UNION ALL SELECT subscription_id, false FROM webhooks._old_queue
      UNION ALL SELECT subscription_id, false FROM pg_temp.old_contexts) named (id, subscribed)
GROUP BY id;

DROP VIEW pg_temp.old_history;
DROP TABLE pg_temp.old_contexts, webhooks._old_queue, webhooks._old_history;

\ir ../../tables/delivery_indexes.sql

-- Version 0.1.0 did not mark the events that discard cancelled, but the audit log has the selectors of each call.
-- A call's own rows in the history are those since the tenant's previous call that discarded anything.
DO $$
DECLARE
    call record;
BEGIN
    FOR call IN
        SELECT a.at, a.previous, s.*
        FROM (SELECT *, lag(at, 1, '-infinity') OVER (PARTITION BY tenant ORDER BY at) AS previous
              FROM webhooks._audit WHERE action IN ('discard', 'unsubscribe')) a,
             jsonb_to_record(a.detail) s (event_id text, tenant text, event_type text, since timestamptz,
                                          until timestamptz)
        WHERE a.action = 'discard' AND a.detail @> '{"pending": true}' AND NOT a.detail ?| '{delivery_id,subscription_id}'
    LOOP
        EXECUTE $update$
            UPDATE webhooks._event e SET cancelled_at = $1
            WHERE e.at < $1 AND e.cancelled_at IS NULL
                  AND ($2 IS NULL OR webhooks._id_key(e.id) = webhooks._id_key($2) AND e.id = $2)
                  AND ($3 IS NULL OR e.tenant = $3)
                  AND ($4 IS NULL OR webhooks._type_matches(ARRAY[$4], e.type))
                  AND e.created_at >= coalesce($5, '-infinity') AND e.created_at < coalesce($6, 'infinity')
                  AND ($2 IS NOT NULL OR EXISTS (SELECT FROM webhooks._history h
                                                 WHERE h.event_at = e.at AND h.state = 'discarded'
                                                       AND h.at BETWEEN $7 AND $1))
        $update$ USING call.at, call.event_id, call.tenant, call.event_type, call.since, call.until, call.previous;
    END LOOP;
END
$$;
