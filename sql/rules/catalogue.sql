-- What the catalogue of event types means for subscriptions.

CREATE FUNCTION webhooks._edit_distance(a text, b text) RETURNS integer
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_edit_distance';

-- Raises if the catalogue is in use and has nothing for one of the patterns, other than those that are `kept`. The
-- extension's own types are never listed, and * cannot be a typing mistake.
CREATE FUNCTION webhooks._require_listed(patterns text[], kept text[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pattern text COLLATE "C";
    stem text COLLATE "C";
    is_archived boolean;
    nearest text;
BEGIN
    IF NOT EXISTS (SELECT FROM webhooks.event_types) THEN
        RETURN;
    END IF;
    FOREACH pattern IN ARRAY patterns LOOP
        CONTINUE WHEN pattern = '*' OR pattern ^@ 'webhooks.' OR pattern = ANY (kept);
        stem := rtrim(pattern, '*');
        -- The range is for the index: ~ sorts after every character of a type.
        SELECT t.archived INTO is_archived FROM webhooks.event_types t
        WHERE t.name BETWEEN stem AND replace(pattern, '*', '~') AND webhooks._type_matches(ARRAY[pattern], t.name)
        ORDER BY t.archived LIMIT 1;
        CONTINUE WHEN NOT is_archived;

        -- Any customer may read the message, so it names no type that a feature flag hides.
        SELECT t.name INTO nearest FROM webhooks.event_types t LEFT JOIN webhooks._event_type_detail d USING (name)
        WHERE NOT t.archived AND d.feature_flags IS NULL
        ORDER BY webhooks._edit_distance(
                     lower(stem), lower(CASE WHEN stem = pattern THEN t.name ELSE left(t.name, length(stem)) END)),
                 t.name
        LIMIT 1;
        PERFORM webhooks._fail('22023',
                               format('"%s" in event_types matches %s', pattern,
                                      CASE WHEN is_archived THEN 'only archived types' ELSE 'no known type' END)
                               || coalesce('; the nearest is "' || nearest || '"', ''),
                               'The types are listed in webhooks.event_types, where an operator can add one.',
                               'event_types');
    END LOOP;
END
$$;
