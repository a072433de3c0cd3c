-- The operations of webhooks_server. Only serve.sql's functions are called from outside. They pin the search path and
-- the time zone for all the others, which they run as the extension's owner.

\ir tokens.sql
\ir portal/schemas.sql
\ir schemas.sql
\ir requests.sql
\ir paging.sql

\ir applications.sql
\ir access.sql
\ir endpoints.sql
\ir credentials.sql
\ir messages.sql
\ir attempts.sql
\ir replays.sql
\ir event_types.sql
\ir health.sql

\ir portal/routes.sql
\ir routes.sql
\ir openapi.sql
\ir serve.sql
