-- The routes that only the portal and the console use. ../routes.sql explains the columns.

\ir endpoints.sql
\ir deliveries.sql
\ir charts.sql
\ir console.sql

CREATE VIEW webhooks._portal_route (method, path, handler, access, query, body, statuses, result, summary) AS VALUES
    ('GET', '/api/v1/app/{app_id}/portal/endpoint', 'list_endpoint_health', 'read',
     'IteratorQuery', NULL, '{200}'::integer[], 'EndpointHealthPage', 'Lists endpoints with their health'),
    ('GET', '/api/v1/app/{app_id}/portal/endpoint/{endpoint_id}', 'get_endpoint_health', 'read',
     NULL, NULL, '{200}', 'EndpointDetail', 'Shows an endpoint with its health'),
    ('POST', '/api/v1/app/{app_id}/portal/endpoint/{endpoint_id}/test', 'send_test', 'write',
     NULL, 'TestIn', '{202}', 'TestOut', 'Sends a test event, and gives its delivery''s id'),
    ('POST', '/api/v1/app/{app_id}/portal/endpoint/{endpoint_id}/retry-now', 'retry_now', 'write',
     NULL, NULL, '{204}', NULL, 'Makes an endpoint''s retries due'),
    ('POST', '/api/v1/app/{app_id}/portal/endpoint/{endpoint_id}/replay', 'replay_endpoint', 'write',
     NULL, 'CountedReplayIn', '{200}', 'CountedReplayOut', 'Counts or replays an endpoint''s dead letters'),
    ('POST', '/api/v1/app/{app_id}/portal/check-url', 'check_url', 'read',
     NULL, 'UrlCheckIn', '{200}', 'UrlCheckOut', 'Tells what is wrong with a URL, if anything'),
    ('POST', '/api/v1/app/{app_id}/portal/preview', 'preview', 'read',
     NULL, 'PreviewIn', '{200}', 'PreviewOut', 'Applies a template to an event type''s example'),
    ('GET', '/api/v1/app/{app_id}/portal/delivery', 'list_deliveries', 'read',
     'DeliveriesQuery', NULL, '{200}', 'DeliveryPage', 'Lists deliveries, newest first'),
    ('GET', '/api/v1/app/{app_id}/portal/delivery/{delivery_id}', 'get_delivery', 'read',
     NULL, NULL, '{200}', 'DeliveryDetail', 'Shows a delivery with its attempts'),
    ('GET', '/api/v1/app/{app_id}/portal/delivery/{delivery_id}/payload', 'get_payload', 'read',
     NULL, NULL, '{200}', 'DeliveryPayload', 'Shows a delivery''s payload'),
    ('POST', '/api/v1/app/{app_id}/portal/delivery/{delivery_id}/resend', 'resend_delivery', 'write',
     NULL, NULL, '{202}', 'object', 'Sends a finished delivery again'),
    ('GET', '/api/v1/app/{app_id}/portal/traffic', 'get_traffic', 'read',
     'TrafficQuery', NULL, '{200}', 'Traffic', 'Counts an application''s attempts over time'),
    ('GET', '/api/v1/portal/event-type', 'list_catalogue', 'read',
     NULL, NULL, '{200}', 'CatalogueEntry[]', 'Lists the event types that can be chosen'),
    ('GET', '/api/v1/portal/event-type/content', 'get_catalogue_entry', 'read',
     'NameQuery', NULL, '{200}', 'CatalogueEntry', 'Shows an event type''s schema and example'),

    ('GET', '/api/v1/console/status', 'get_status', 'read_all',
     NULL, NULL, '{200}', 'Status', 'Shows the queue, readiness, alerts and sources'),
    ('GET', '/api/v1/console/trends', 'get_trends', 'read_all',
     'TrendsQuery', NULL, '{200}', 'Trends', 'Shows throughput, latency and queue age over time'),
    ('GET', '/api/v1/console/trouble', 'get_trouble', 'read_all',
     NULL, NULL, '{200}', 'Trouble', 'Shows the endpoints and tenants in most trouble'),
    ('GET', '/api/v1/console/tenant', 'list_tenant_health', 'read_all',
     'TenantsQuery', NULL, '{200}', 'TenantHealthPage', 'Lists tenants with their health, by name'),
    ('GET', '/api/v1/console/event', 'find_event', 'read_all',
     'IdQuery', NULL, '{200}', 'FoundEvent[]', 'Explains the events that an id names, in any tenant'),
    ('GET', '/api/v1/console/dead-letter', 'list_dead_letters', 'read_all',
     'DeadLettersQuery', NULL, '{200}', 'DeliveryPage', 'Lists dead letters, newest first'),
    ('POST', '/api/v1/console/dead-letter/replay', 'replay_dead_letters', 'write_all',
     NULL, 'DeadLetterReplayIn', '{200}', 'CountedReplayOut', 'Counts or replays dead letters'),
    ('GET', '/api/v1/console/audit', 'list_audit', 'read_all',
     'AuditQuery', NULL, '{200}', 'AuditPage', 'Lists the audit log, newest first');
