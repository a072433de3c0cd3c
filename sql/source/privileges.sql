-- A publisher may only insert, and the collector may only call its functions.
-- The schema may hold the application's own functions too.
REVOKE ALL ON FUNCTION webhooks._event_id, webhooks._is_name, webhooks._admit_event, webhooks._require_collector,
    webhooks._claim, webhooks._activity, webhooks._list, webhooks._runs, webhooks._fetch, webhooks._settle,
    webhooks._survey
    FROM PUBLIC;
GRANT USAGE ON SCHEMA webhooks TO webhooks_publisher, webhooks_collector;
-- Citus names every column when it passes an insert on.
GRANT INSERT, SELECT (id) ON webhooks.outbox TO webhooks_publisher;
GRANT USAGE ON SEQUENCE webhooks.outbox_seq_seq TO webhooks_publisher;
GRANT EXECUTE ON FUNCTION webhooks._event_id, webhooks._is_name, webhooks._admit_event TO webhooks_publisher;
GRANT EXECUTE ON FUNCTION webhooks._claim, webhooks._activity, webhooks._list, webhooks._fetch, webhooks._settle,
    webhooks._survey
    TO webhooks_collector;
