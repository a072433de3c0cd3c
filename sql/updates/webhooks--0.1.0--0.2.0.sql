\echo Use "ALTER EXTENSION webhooks UPDATE" to load this file. \quit

-- This file changes the tables. Views and functions come from the files of a fresh install.

\ir steps/save_grants.sql
\ir steps/drop_routines.sql

-- Public functions whose arguments change are dropped here. Grants on them come back by name.
DROP FUNCTION webhooks.check_url(text, text, boolean);
DROP FUNCTION webhooks.subscribe, webhooks.resume, webhooks.erase;

\ir ../base/roles.sql
\ir ../base/library.sql
\ir ../base/checks.sql

-- Tables that publishers do not use.

ALTER TABLE webhooks.egress_profiles ADD COLUMN allow_http boolean NOT NULL DEFAULT false;
ALTER TABLE webhooks._health ADD COLUMN gets_all_for timestamptz;
ALTER TABLE webhooks._event
    ADD COLUMN cancelled_at timestamptz, ADD COLUMN channels text[], ADD COLUMN published_at timestamptz;
DROP INDEX webhooks._event_id;
\ir ../tables/event_id_indexes.sql
ANALYZE webhooks._event;  -- The planner knows nothing of the new index's expressions until then.
\ir steps/deliveries_0.2.0.sql
\ir steps/replication_0.2.0.sql
\ir steps/policies_0.2.0.sql
ALTER TABLE webhooks._subscription
    ADD COLUMN template json, ADD COLUMN content_type text NOT NULL DEFAULT 'application/json',
    ADD COLUMN channels text[], ADD COLUMN oauth bytea;
\ir ../tables/event_types.sql
\ir ../tables/sources.sql
\ir ../tables/server.sql

\ir ../routines.sql

-- Publishers use the outbox and _tenant_grant, and wait from here until the update commits.

\ir steps/lock_outbox.sql
\ir steps/name_grantees.sql
\ir ../api/tenant_grants.sql

ALTER TABLE webhooks.outbox DROP CONSTRAINT valid_event;
DROP FUNCTION webhooks._admit(text, text, text, json, text, text, text, timestamptz, timestamptz);
ALTER TABLE webhooks.outbox ALTER id SET STATISTICS 0;
DELETE FROM pg_statistic WHERE starelid = 'webhooks.outbox'::regclass;

-- A constant default rewrites no row, and puts the waiting events ahead of all new ones.
ALTER TABLE webhooks.outbox ADD COLUMN relay_at timestamptz DEFAULT '2000-01-01 00:00+00';
ALTER TABLE webhooks.outbox ALTER relay_at SET DEFAULT webhooks._relay_stamp();
-- Only a superuser could give two events one created_at.
UPDATE webhooks.outbox SET relay_at = DEFAULT
WHERE ctid = ANY (ARRAY(SELECT unnest((array_agg(ctid))[2:]) FROM webhooks.outbox
                        GROUP BY tenant, created_at HAVING count(*) > 1));
DROP INDEX webhooks._outbox_due;
ALTER TABLE webhooks.outbox ADD PRIMARY KEY (tenant, relay_at, created_at), REPLICA IDENTITY DEFAULT;
ALTER TABLE webhooks.outbox ADD COLUMN channels text[], ADD COLUMN published_at timestamptz;
\ir ../tables/outbox_check.sql
\ir ../api/outbox.sql

\ir ../tables/dump.sql
\ir ../tables/installed.sql
\ir ../privileges.sql
\ir steps/restore_grants.sql
