-- Probes and metrics.

CREATE FUNCTION webhooks._api_ping(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN webhooks._reply(204);

-- Anyone learns whether all is well. The details name settings and files, and are for the operator.
CREATE FUNCTION webhooks._health_reply(r webhooks._request, ok boolean, checks json) RETURNS webhooks._response
    LANGUAGE sql STABLE
    RETURN webhooks._reply(CASE WHEN ok THEN 200 ELSE 503 END,
                           CASE WHEN (r).token.name IS NOT NULL AND (r).token.tenant IS NULL
                                THEN json_build_object('ok', ok, 'checks', checks) ELSE json_build_object('ok', ok) END);

CREATE FUNCTION webhooks._api_liveness(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN (SELECT webhooks._health_reply(r, bool_and(c.ok), json_agg(c)) FROM webhooks.liveness() c);

CREATE FUNCTION webhooks._api_readiness(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN (SELECT webhooks._health_reply(r, bool_and(c.ok), json_agg(c)) FROM webhooks.readiness() c);

CREATE FUNCTION webhooks._api_metrics(r webhooks._request) RETURNS webhooks._response LANGUAGE sql
    RETURN ROW(200, 'text/plain; version=0.0.4; charset=utf-8', webhooks.metrics())::webhooks._response;
