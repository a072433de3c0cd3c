-- The shapes of the portal's and the console's requests and responses, in the notation of ../schemas.sql. Ages and
-- durations are seconds. JSON that is only shown comes as a string, so that no parser can round its numbers.

CREATE FUNCTION webhooks._portal_schemas() RETURNS jsonb LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT jsonb_build_object(
        'IteratorQuery', jsonb '{"iterator": "string"}',
        'TrafficQuery', jsonb '{"hours": "integer"}',
        'TrendsQuery', jsonb '{"minutes": "integer"}',
        'NameQuery', jsonb '{"name": "string!"}',
        'IdQuery', jsonb '{"id": "string!"}',
        'DeliveriesQuery', events || '{"iterator": "string", "endpoint_id": "string", "state": "string", "id": "string"}',
        'DeadLettersQuery', events || '{"iterator": "string", "tenant": "string"}',
        'TenantsQuery', jsonb '{"iterator": "string", "search": "string"}',
        'AuditQuery', jsonb '{"iterator": "string", "tenant": "string", "action": "string"}',

        'EndpointHealth', health,
        'EndpointHealthPage', jsonb '{"data": "EndpointHealth[]!", "iterator": "string?"}',
        'EndpointDetail', health || '{
            "createdAt": "time!", "scheme": "string!", "headerPrefix": "string?", "publicKey": "string?",
            "oldSecretsUntil": "time?", "hasHeaders": "boolean!", "hasOauth": "boolean!", "rateLimit": "integer?",
            "ratePeriod": "number!", "template": "string?", "channels": "string[]?"}',
        'UrlCheckIn', jsonb '{"url": "string!", "endpointId": "string?"}',
        'UrlCheckOut', jsonb '{"reason": "string?"}',
        'PreviewIn', jsonb '{"template": "any!", "eventType": "string!"}',
        'PreviewOut', jsonb '{"body": "string!"}',
        'TestIn', jsonb '{"eventType": "string!", "payload": "any!"}',
        'TestOut', jsonb '{"id": "string!"}',
        'CountedReplayIn', jsonb '{"since": "time!", "dryRun": "boolean"}',
        'CountedReplayOut', jsonb '{"count": "integer!", "until": "time"}',
        'CatalogueEntry', jsonb '{"name": "string!", "description": "string?", "deprecated": "boolean!",
                                  "schema": "string?", "example": "string?"}',

        'Delivery', delivery,
        'DeliveryPage', jsonb '{"data": "Delivery[]!", "iterator": "string?", "searchedTo": "time?"}',
        'DeliveryDetail', delivery || '{"erased": "boolean!", "history": "DeliveryAttempt[]!"}',
        'DeliveryAttempt', jsonb '{
            "id": "string!", "number": "integer?", "startedAt": "time!", "duration": "number!", "status": "integer?",
            "cause": "Cause?", "location": "string?", "response": "string?"}',
        'DeliveryPayload', jsonb '{"payload": "string?"}',
        'Traffic', traffic,

        'Trends', traffic || '{"latency": "number?[]!", "queueAge": "number?[]!"}',
        'Status', jsonb '{"queue": "Queue!", "readiness": "ReadinessCheck[]!", "alerts": "Alert[]!", "sources": "Source[]!"}',
        'Queue', jsonb '{"outbox": "integer!", "pending": "integer!", "held": "integer!", "dead": "integer!",
                         "oldestAge": "number!"}',
        'ReadinessCheck', jsonb '{"name": "string!", "ok": "boolean!", "detail": "string!"}',
        'Alert', jsonb '{"name": "string!", "since": "time!", "firing": "boolean!", "detail": "string!"}',
        'Source', jsonb '{"name": "string!", "state": "string!", "depth": "integer?", "oldestAge": "number?",
                          "lastError": "string?"}',
        'ApplicationName', jsonb '{"id": "string!", "name": "string!"}',
        'Trouble', jsonb '{"endpoints": "EndpointHealth[]!", "tenants": "TenantHealth[]!"}',
        'TenantHealth', jsonb '{
            "app": "ApplicationName!", "enabled": "boolean!", "endpoints": "integer!", "unwell": "integer!",
            "pending": "integer!", "dead": "integer!", "attempts": "integer!", "succeeded": "integer!"}',
        'TenantHealthPage', jsonb '{"data": "TenantHealth[]!", "iterator": "string?"}',
        'FoundEvent', jsonb '{"app": "ApplicationName!", "type": "string!", "createdAt": "time!", "outcomes": "Outcome[]!"}',
        'Outcome', jsonb '{"endpointId": "string?", "url": "string?", "deliveryId": "string?", "outcome": "string!",
                           "detail": "string!"}',
        'DeadLetterReplayIn', jsonb '{"tenant": "string?", "type": "string?", "since": "time?", "until": "time?",
                                      "rate": "number?", "reason": "string?", "dryRun": "boolean"}',
        'AuditRecord', jsonb '{"at": "time!", "who": "string!", "action": "string!", "tenant": "string?",
                               "endpointId": "string?", "reason": "string?", "detail": "string?"}',
        'AuditPage', jsonb '{"data": "AuditRecord[]!", "iterator": "string?"}')
    FROM (SELECT
        jsonb '{"type": "string", "since": "time", "until": "time"}' AS events,
        jsonb '{"id": "string!", "url": "string!", "description": "string?", "eventTypes": "string[]!", "state": "string!",
                "waitingOn": "string?", "pending": "integer!", "dead": "integer!", "failingSince": "time?",
                "heldUntil": "time?", "lastAttemptAt": "time?", "cause": "Cause?", "recent": "boolean[]!",
                "app": "ApplicationName"}' AS health,
        jsonb '{"id": "string!", "eventId": "string!", "messageId": "string!", "eventType": "string!",
                "endpointId": "string!", "url": "string?", "state": "string!", "attempts": "integer!", "createdAt": "time!",
                "lastStatus": "integer?", "cause": "Cause?", "waitingOn": "string?", "waitingUntil": "time?",
                "app": "ApplicationName"}' AS delivery,
        jsonb '{"times": "time[]!", "succeeded": "integer[]!", "failed": "integer[]!"}' AS traffic) shared;
END;
