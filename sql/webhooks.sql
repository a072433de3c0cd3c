\echo Use "CREATE EXTENSION webhooks" to load this file. \quit

-- The install script. The build replaces each \ir line with the file that it names, as psql would. A file uses only
-- what the files before it define. Names that start with an underscore are private.

\ir base/roles.sql
\ir base/library.sql
\ir base/checks.sql

\ir tables/outbox.sql
\ir tables/events.sql
\ir tables/deliveries.sql
\ir tables/delivery_indexes.sql
\ir tables/subscriptions.sql
\ir tables/settings.sql
\ir tables/policies.sql
\ir tables/event_types.sql
\ir tables/sources.sql
\ir tables/server.sql
\ir tables/role_name.sql
\ir tables/grants.sql
\ir tables/bookkeeping.sql
\ir tables/activation.sql

\ir routines.sql
\ir api/tenant_grants.sql
\ir api/outbox.sql

\ir tables/dump.sql
\ir tables/installed.sql
\ir privileges.sql
