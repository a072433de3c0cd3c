-- The indexes of deliveries.sql, apart from it so that an update can build them after it has loaded the rows.
--
-- Each table is indexed by event and by subscription, and both indexes hold both columns. Whichever one the planner
-- picks from stale statistics, a look-up of one delivery reads only that delivery.

ALTER TABLE webhooks._queue ADD PRIMARY KEY (event_at, subscription_key);
CREATE INDEX _queue_subscription ON webhooks._queue (subscription_key, event_at) WITH (deduplicate_items = off);
CREATE INDEX _queue_due ON webhooks._queue (subscription_key, lane, due, event_at) WHERE lane > 'f';
CREATE INDEX _queue_dead ON webhooks._queue (event_at, subscription_key) WHERE lane = 'd';
CREATE INDEX _queue_order ON webhooks._queue (subscription_key, order_key, event_at) WHERE order_key IS NOT NULL;

ALTER TABLE webhooks._history ADD PRIMARY KEY (event_at, subscription_key, at);
CREATE INDEX _history_subscription ON webhooks._history (subscription_key, event_at) WITH (deduplicate_items = off);
CREATE INDEX _history_attempt ON webhooks._history (at) WHERE duration_us IS NOT NULL;
CREATE INDEX _history_dead ON webhooks._history (event_at) WHERE state = 'dead';
CREATE INDEX _history_resolved ON webhooks._history (at) WHERE was_dead;

CREATE INDEX _attempt_context_day ON webhooks._attempt_context (day);
CREATE INDEX _subscription_name_ended ON webhooks._subscription_name (unsubscribed_at)
    WHERE unsubscribed_at IS NOT NULL;
