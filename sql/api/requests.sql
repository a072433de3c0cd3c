-- The body of a subscription's requests: its template and media type, and a preview.

-- Raises, with the position, unless every placeholder is well formed.
CREATE FUNCTION webhooks._check_template(template json) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_check_template';

CREATE FUNCTION webhooks._clean_template(template json) RETURNS json
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhooks._check_size('template', template::text, 65536), webhooks._check_template(template);
    IF template::text ~ '^\s*"( |\\[nrt])*[[{]( |\\[nrt]|\{)*\\"' THEN
        PERFORM webhooks._fail('22023', 'template is a JSON string that holds JSON, so it was encoded twice',
                               'Pass the text as it is, without JSON.stringify or json.dumps.', 'template');
    END IF;
    RETURN CASE WHEN webhooks._trim(template::text) <> 'null' THEN template END;
END
$$;

CREATE FUNCTION webhooks._clean_content_type(given text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    media_type text COLLATE "C" := coalesce(webhooks._optional(given), 'application/json');
    token CONSTANT text := '[a-z0-9][a-z0-9!#$&^_.+-]*';
BEGIN
    PERFORM webhooks._check_size('content_type', media_type, 255);
    IF media_type !~* format('^%1$s/(%1$s[+-])?json( *; *%1$s=(%1$s|"[] !#-[^-~]*"))*$', token) THEN
        PERFORM webhooks._fail('22023', 'content_type must be a JSON media type',
                               'For example application/json or application/cloudevents+json; charset=utf-8.',
                               'content_type');
    ELSIF media_type ~* '; *charset=(?!"?utf-8"? *(;|$))' THEN
        PERFORM webhooks._fail('22023', 'content_type names a charset other than utf-8', 'Bodies are always UTF-8.',
                               'content_type');
    END IF;
    RETURN media_type;
END
$$;

CREATE FUNCTION webhooks._body(template json, envelope boolean, type text, payload json) RETURNS json
    LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_body';

-- The library calls this as the owner, once the payload of preview has become text.
CREATE FUNCTION webhooks._preview(subscription_id text, type text, payload text) RETURNS json
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET log_min_error_statement = panic AS $$
DECLARE
    s webhooks._subscription := webhooks._find_subscription(subscription_id, for_update => false);
BEGIN
    RETURN webhooks._body(s.template, s.envelope, type, webhooks._test_payload(type, payload));
END
$$;

-- It takes its arguments as send_test does, and for the same reason is not SECURITY DEFINER.
CREATE OR REPLACE FUNCTION webhooks.preview(subscription_id text, type text DEFAULT 'webhooks.test',
                                            payload anycompatible DEFAULT '{"webhooks.example": true}'::json)
    RETURNS json LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_preview';
COMMENT ON FUNCTION webhooks.preview IS 'The body that a subscription would be sent for an event; sends nothing';
