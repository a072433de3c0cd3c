-- The shapes of the API's queries, bodies and responses. Requests are checked against them, and the OpenAPI document is
-- made from them.
--
-- A type is string, integer, number, boolean, time, object, map (an object of strings), any, or the name of a schema.
-- [] makes it a list. Then ! means that the member is required, and ? that it may be null.

-- It is immutable so that plans hold its result.
CREATE FUNCTION webhooks._schemas() RETURNS jsonb LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT webhooks._portal_schemas() || jsonb_build_object(
        'PageQuery', page,
        'OrderedQuery', page || '{"order": "string"}',
        'CreateApplicationQuery', jsonb '{"get_if_exists": "boolean"}',
        'ContentQuery', jsonb '{"with_content": "boolean"}',
        'RangeQuery', jsonb '{"since": "time", "until": "time"}',
        'MessagesQuery', page || filter,
        'EndpointMessagesQuery', page || filter || '{"status": "integer", "expanded_statuses": "boolean"}',
        'DestinationsQuery', page || '{"expanded_statuses": "boolean"}',
        'AttemptsQuery', page || filter || '{"status": "integer", "status_code_class": "integer", "with_msg": "boolean",
                                             "endpoint_id": "string"}',
        'EventTypesQuery', page || '{"order": "string", "include_archived": "boolean", "with_content": "boolean"}',
        'DeleteEventTypeQuery', jsonb '{"expunge": "boolean"}',

        'ApplicationIn', application || '{"name": "string!", "id": "string?"}',
        'ApplicationPatch', application,
        'ApplicationOut', jsonb '{
            "id": "string!", "uid": "string?", "name": "string!", "metadata": "map!", "throttleRate": "integer?",
            "rateLimit": "integer?", "createdAt": "time!", "updatedAt": "time!", "tenant": "string!"}',

        'PortalAccessIn', jsonb '{
            "application": "ApplicationIn?", "readOnly": "boolean?", "capabilities": "string[]?", "expiry": "integer?",
            "featureFlags": "string[]?", "sessionId": "string?"}',
        'PortalAccessOut', jsonb '{"url": "string!", "token": "string!"}',
        'ExpireTokensIn', jsonb '{"expiry": "integer?", "sessionIds": "string[]?"}',
        'TokenOut', jsonb '{"name": "string!", "appId": "string?", "readOnly": "boolean!", "expiresAt": "time?"}',

        'EndpointIn', endpoint || endpoint_in || '{"url": "string!", "id": "string?"}',
        'EndpointPatch', endpoint || endpoint_in,
        'EndpointOut', endpoint || endpoint_out,
        'OAuthIn', jsonb '{"tokenUrl": "string!", "clientId": "string!", "clientSecret": "string!", "scope": "string?",
                           "auth": "string?"}',
        'ResumeIn', jsonb '{"replay": "boolean?"}',
        'SecretOut', jsonb '{"key": "string!"}',
        'RotateIn', jsonb '{"key": "string?", "gracePeriodSeconds": "integer?"}',
        'HeadersIn', jsonb '{"headers": "map!"}',
        'HeadersPatch', jsonb '{"headers": "object!", "deleteHeaders": "string[]?"}',
        'HeadersOut', jsonb '{"headers": "map!", "sensitive": "string[]!"}',
        'EndpointStats', jsonb '{"success": "integer!", "pending": "integer!", "sending": "integer!", "fail": "integer!",
                                 "canceled": "integer!"}',
        'AttemptStats', jsonb '{"success": "integer!", "fail": "integer!", "canceled": "integer!"}'
    ) || jsonb_build_object(
        'ExampleIn', jsonb '{"eventType": "string!", "exampleIndex": "integer?"}',
        'MessageIn', jsonb '{
            "eventType": "string!", "payload": "object!", "eventId": "string?", "channels": "string[]?",
            "deliverAt": "time?", "application": "ApplicationIn?", "transformationsParams": "object?",
            "orderingKey": "string?", "subject": "string?"}',
        'MessageOut', message,
        'EndpointMessageOut', message || progress,
        'MessageEndpointOut', endpoint || endpoint_out || progress,
        'AttemptOut', jsonb '{
            "id": "string!", "msgId": "string!", "endpointId": "string!", "url": "string!", "response": "string!",
            "responseStatusCode": "integer!", "responseDurationMs": "integer!", "status": "integer!",
            "statusText": "string!", "triggerType": "integer!", "timestamp": "time!", "msg": "MessageOut?",
            "number": "integer?", "deliveryId": "string!", "location": "string?", "cause": "Cause?"}',
        'Cause', jsonb '{"error": "string!", "detail": "string?", "meaning": "string?", "advice": "string?"}',

        'ReplayIn', replay,
        'BulkReplayIn', replay || '{"eventTypes": "string[]?", "channel": "string?", "tag": "string?",
                                    "status": "integer?", "statusCodeClass": "integer?"}',
        'TaskOut', jsonb '{"id": "string!", "status": "string!", "task": "string!", "updatedAt": "time!",
                           "count": "integer!"}',
        'Empty', jsonb '{}',

        'EventTypeIn', event_type || '{"name": "string!", "description": "string!"}',
        'EventTypeUpdate', event_type || '{"description": "string!"}',
        'EventTypePatch', event_type,
        'EventTypeOut', event_type || '{"name": "string!", "description": "string!", "deprecated": "boolean!",
                                        "createdAt": "time!", "updatedAt": "time!"}',
        'ImportIn', jsonb '{"spec": "object?", "specRaw": "string?", "dryRun": "boolean?", "replaceAll": "boolean?"}',
        'ImportOut', jsonb '{"data": "ImportedTypes!"}',
        'ImportedTypes', jsonb '{"modified": "string[]!", "to_modify": "EventTypeIn[]?"}',

        'HealthOut', jsonb '{"ok": "boolean!", "checks": "Check[]"}',
        'Check', jsonb '{"name": "string!", "ok": "boolean!", "detail": "string?"}',
        'Error', jsonb '{"code": "string!", "detail": "string!", "hint": "string"}',
        'ValidationError', jsonb '{"detail": "ValidationItem[]!", "hint": "string"}',
        'ValidationItem', jsonb '{"loc": "string[]!", "msg": "string!", "type": "string!"}')
    FROM (SELECT
        jsonb '{"limit": "integer", "iterator": "string"}' AS page,
        jsonb '{"channel": "string", "event_types": "string[]", "tag": "string", "before": "time", "after": "time",
                "with_content": "boolean"}' AS filter,
        jsonb '{"name": "string", "uid": "string?", "metadata": "map?", "throttleRate": "integer?",
                "rateLimit": "integer?"}' AS application,
        jsonb '{"url": "string", "uid": "string?", "description": "string?", "disabled": "boolean?",
                "eventTypes": "string[]?", "filterTypes": "string[]?", "channels": "string[]?", "metadata": "map?",
                "throttleRate": "integer?", "rateLimit": "integer?", "ratePeriod": "number?", "ordered": "boolean",
                "template": "any", "contentType": "string?", "envelope": "boolean", "filter": "any",
                "policy": "string?", "timeout": "number?", "maxAttempts": "integer?", "maxConcurrency": "integer",
                "egressProfile": "string?"}' AS endpoint,
        jsonb '{"secret": "string?", "headers": "map?", "oauth": "OAuthIn?"}' AS endpoint_in,
        jsonb '{"id": "string!", "url": "string!", "description": "string!", "metadata": "map!", "version": "integer!",
                "createdAt": "time!", "updatedAt": "time!", "state": "string!", "stateReason": "string?",
                "failingSince": "time?", "hasHeaders": "boolean!", "hasOauth": "boolean!", "scheme": "string!"}'
            AS endpoint_out,
        jsonb '{"id": "string!", "eventId": "string?", "eventType": "string!", "payload": "any!", "channels": "string[]?",
                "timestamp": "time!", "deliverAt": "time?"}' AS message,
        jsonb '{"status": "integer!", "statusText": "string!", "nextAttempt": "time?"}' AS progress,
        jsonb '{"since": "time!", "until": "time?"}' AS replay,
        jsonb '{"description": "string", "archived": "boolean?", "deprecated": "boolean?", "schemas": "object?",
                "groupName": "string?", "featureFlag": "string?", "featureFlags": "string[]?", "example": "any"}'
            AS event_type) shared;
END;
