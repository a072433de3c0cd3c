\echo Use "ALTER EXTENSION webhooks UPDATE" to load this file. \quit

-- This file changes the tables. Views and functions come from the files of a fresh install.

\ir steps/save_grants.sql
\ir steps/drop_routines.sql

-- Public functions whose arguments change are dropped here. Grants on them come back by name.

\ir ../base/roles.sql
\ir ../base/library.sql
\ir ../base/checks.sql

-- Tables that publishers do not use.

\ir ../routines.sql

-- Publishers use the outbox and _tenant_grant, and wait from here until the update commits.

\ir steps/name_grantees.sql
\ir ../api/tenant_grants.sql

ALTER TABLE webhooks.outbox ALTER id SET STATISTICS 0;
DELETE FROM pg_statistic WHERE starelid = 'webhooks.outbox'::regclass;

\ir ../tables/dump.sql
\ir ../privileges.sql
\ir steps/restore_grants.sql
