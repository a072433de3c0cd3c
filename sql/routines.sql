-- Every view, function and trigger above the tables. An update script drops the private ones and then runs these
-- same files. Public ones are written CREATE OR REPLACE, so that what users have built on them stays.

\ir rules/access.sql
\ir rules/audit.sql
\ir rules/mode.sql
\ir rules/state.sql
\ir rules/policies.sql
\ir rules/deliveries.sql
\ir rules/waiting.sql
\ir rules/sources.sql
\ir rules/selection.sql
\ir rules/batches.sql
\ir rules/tests.sql
\ir rules/catalogue.sql

\ir api/history.sql
\ir api/error_codes.sql
\ir api/destinations.sql
\ir api/keys.sql
\ir api/oauth.sql
\ir api/subscribe.sql
\ir api/requests.sql
\ir api/subscriptions.sql
\ir api/lifecycle.sql
\ir api/administration.sql
\ir api/policies.sql
\ir api/catalogue.sql
\ir api/recovery.sql
\ir api/explain.sql
\ir api/controls.sql
\ir api/capture.sql
\ir api/sources.sql

\ir monitoring/health.sql
\ir monitoring/alerts.sql
\ir monitoring/schema.sql
\ir monitoring/readiness.sql
\ir monitoring/metrics.sql

\ir server/server.sql

\ir worker/settings.sql
\ir worker/results.sql
\ir worker/notices.sql
\ir worker/retention.sql
