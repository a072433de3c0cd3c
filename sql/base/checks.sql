-- Checks on what users supply. They raise through _fail, as a failed constraint would log the row.

CREATE FUNCTION webhooks._check_present(name text, value anyelement) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value IS NULL THEN
        PERFORM webhooks._fail('22004', format('%s must not be null', name), 'Give it a value.', name);
    END IF;
END
$$;

-- Null passes this and every check below.
CREATE FUNCTION webhooks._check_range(name text, value anycompatible, low anycompatible, high anycompatible)
    RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET IntervalStyle = postgres AS $$
BEGIN
    IF value NOT BETWEEN low AND high THEN
        PERFORM webhooks._fail('22023', format('%s is %s, outside the range %s to %s', name, value, low, high),
                               'Choose a value in that range.', name);
    END IF;
END
$$;

CREATE FUNCTION webhooks._check_span(name text, value interval, low interval, high interval) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhooks._check_range(name, value, low, high);
    -- '1 year -360 days' compares as zero but lasts five days.
    IF date_trunc('month', value) <> '0' THEN
        PERFORM webhooks._fail('22023', format('%s must not count months or years', name),
                               'Give it in days, hours, minutes or seconds.', name);
    END IF;
END
$$;

CREATE FUNCTION webhooks._check_size(name text, value text, max_bytes integer) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF octet_length(value) > max_bytes THEN
        PERFORM webhooks._fail('22001', format('%s has %s bytes, more than %s', name, octet_length(value), max_bytes),
                               'Shorten it.', name);
    END IF;
END
$$;

CREATE FUNCTION webhooks._check_limits(max_concurrency integer, rate_limit integer, rate_period interval)
    RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhooks._check_range('max_concurrency', max_concurrency, 1, 100000),
            webhooks._check_range('rate_limit', rate_limit, 1, 1000000000),
            webhooks._check_span('rate_period', rate_period, '1 millisecond', '1 day');
END
$$;

-- Removes white space from the ends, and from those of ASCII text also the invisible characters that pasting brings.
CREATE FUNCTION webhooks._trim(value text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_trim';

-- btrim takes twelve bytes of memory for each character, so what is beyond every limit is left as it is.
CREATE FUNCTION webhooks._trim(value text, blanks text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN octet_length(value) > 65536 THEN value ELSE btrim(value, blanks) END;

-- Forms and CSV files give a blank for "none".
CREATE FUNCTION webhooks._optional(value text) RETURNS text LANGUAGE sql IMMUTABLE
    RETURN nullif(webhooks._trim(value), '');

-- A name that is safe in a header, a log line and a comma-separated list.
CREATE FUNCTION webhooks._clean_name(name text, value text) RETURNS text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    value := webhooks._trim(value);
    IF octet_length(value) > 255 OR value !~ '^[A-Za-z0-9_.:-]+$' THEN
        PERFORM webhooks._fail('22023', format('%s must have 1 to 255 of the characters A-Z a-z 0-9 _ . : -', name),
                               'Choose another.', name);
    END IF;
    RETURN value;
END
$$;

-- Flat and without repeats, in the order given.
CREATE FUNCTION webhooks._clean_list(name text, list anyarray, min_length integer, max_length integer)
    RETURNS anyarray LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(list) < min_length THEN
        PERFORM webhooks._fail('22023', format('%s must not be empty', name), 'Give it at least one element.', name);
    ELSIF cardinality(list) > max_length THEN
        PERFORM webhooks._fail('54000', format('%s has %s elements, more than %s', name, cardinality(list), max_length),
                               'Use fewer, broader ones.', name);
    ELSIF EXISTS (SELECT FROM unnest(list) item WHERE item IS NULL) THEN
        PERFORM webhooks._fail('22004', format('%s must not contain a null', name), 'Remove it.', name);
    END IF;
    RETURN ARRAY(SELECT item FROM unnest(list) WITH ORDINALITY u (item, place) GROUP BY item ORDER BY min(place));
END
$$;

CREATE FUNCTION webhooks._trim_each(list text[]) RETURNS text[] LANGUAGE sql IMMUTABLE STRICT
    RETURN ARRAY(SELECT webhooks._trim(item) FROM unnest(list) item);

-- The columns in which two versions of a row differ, as {"column": [old, new]}. The values of `hidden`
-- columns are left out.
CREATE FUNCTION webhooks._differences(old_row jsonb, new_row jsonb, hidden text[]) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT jsonb_object_agg(key, CASE WHEN key = ANY (hidden) THEN '"changed"'
                                      ELSE jsonb_build_array(o.value, n.value) END)
    FROM jsonb_each(old_row) o FULL JOIN jsonb_each(new_row) n USING (key)
    WHERE coalesce(o.value, 'null') <> coalesce(n.value, 'null');
END;

-- A selector that is left out selects everything, so a null that is passed by mistake must not look the same. The
-- selectors' defaults are therefore values that no event has, and this turns them into null.
CREATE FUNCTION webhooks._selector_value(name text, value anyelement, left_out anyelement) RETURNS anyelement
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value IS NULL THEN
        PERFORM webhooks._fail('22004', format('%s must not be null', name),
                               'Leave the argument out to select by the others alone.', name);
    END IF;
    RETURN nullif(value, left_out);
END
$$;
