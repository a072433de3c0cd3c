-- Lists. An iterator is the sort key of a row, in hex. With a minus before it, it leads to the rows before that one.

CREATE TYPE webhooks._paging AS (
    size integer,
    key text[],  -- of the row that this page follows or precedes; null for the first page
    backward boolean,
    -- How to read away from that row: > and ASC, or < and DESC.
    beyond text,
    direction text
);

CREATE FUNCTION webhooks._paging(r webhooks._request, default_order text DEFAULT 'descending') RETURNS webhooks._paging
    LANGUAGE plpgsql AS $$
DECLARE
    p webhooks._paging;
    ordering text := lower(coalesce(r.query ->> 'order', default_order));
BEGIN
    p.size := coalesce((r.query ->> 'limit')::integer, 50);
    IF p.size NOT BETWEEN 1 AND 250 THEN
        PERFORM webhooks._refuse(422, 'query.limit', 'limit must be from 1 to 250');
    ELSIF ordering NOT IN ('ascending', 'descending') THEN
        PERFORM webhooks._refuse(422, 'query.order', 'order must be ascending or descending');
    ELSIF r.query ? 'tag' THEN
        PERFORM webhooks._refuse(422, 'query.tag', 'this server keeps no tags');
    END IF;
    BEGIN
        p.key := convert_from(decode(ltrim(r.query ->> 'iterator', '-'), 'hex'), 'UTF8')::text[];
    EXCEPTION WHEN data_exception THEN
        PERFORM webhooks._refuse(422, 'query.iterator', 'iterator must come from an earlier page of this list');
    END;
    p.backward := coalesce(r.query ->> 'iterator' LIKE '-%', false);
    p.direction := CASE WHEN (ordering = 'ascending') <> p.backward THEN 'ASC' ELSE 'DESC' END;
    p.beyond := CASE p.direction WHEN 'ASC' THEN '>' ELSE '<' END;
    RETURN p;
END
$$;

-- No index has a delivery's type or outcome, since the worker would pay for it with every write. So a filter is tried on
-- the rows of a list one by one, and a request gives up after this many.
CREATE FUNCTION webhooks._search_reach() RETURNS integer LANGUAGE sql IMMUTABLE RETURN 5000;

-- Answers with a page of `rows`, which are (key text[], item json) in the order of p.direction. A row that fails the
-- filters has a null item, so that a search which gives up can say where to go on. A page of large payloads ends early
-- too, so that no response is much larger than one of them.
CREATE FUNCTION webhooks._page(p webhooks._paging, rows refcursor) RETURNS webhooks._response LANGUAGE plpgsql AS $$
DECLARE
    enough_bytes CONSTANT integer := 1048576;
    key text[];
    item json;
    items json[] := ARRAY[]::json[];
    bytes bigint := 0;
    searched integer := 0;
    nearest text;
    furthest text;
    done boolean;
BEGIN
    LOOP
        FETCH rows INTO key, item;
        done := NOT FOUND;
        EXIT WHEN done OR item IS NOT NULL AND (cardinality(items) = p.size OR bytes >= enough_bytes);
        searched := searched + 1;
        CONTINUE WHEN item IS NULL AND searched < webhooks._search_reach();
        furthest := encode(convert_to(key::text, 'UTF8'), 'hex');
        nearest := coalesce(nearest, furthest);
        IF item IS NOT NULL AND p.backward THEN
            items := array_prepend(item, items);
        ELSIF item IS NOT NULL THEN
            items := array_append(items, item);
        END IF;
        bytes := bytes + coalesce(pg_column_size(item), 0);
        EXIT WHEN searched = webhooks._search_reach();
    END LOOP;
    CLOSE rows;
    RETURN webhooks._reply(200, json_build_object(
        'data', items, 'done', done, 'iterator', CASE WHEN p.backward THEN nearest ELSE furthest END,
        'prevIterator', '-' || CASE WHEN p.backward THEN furthest ELSE nearest END));
END
$$;

-- The first time that the query's `after` lets in, and the first that its `before` leaves out.
CREATE FUNCTION webhooks._from(query jsonb) RETURNS timestamptz LANGUAGE sql STABLE
    RETURN coalesce(date_trunc('milliseconds', (query ->> 'after')::timestamptz) + interval '1 millisecond', '-infinity');
CREATE FUNCTION webhooks._to(query jsonb) RETURNS timestamptz LANGUAGE sql STABLE
    RETURN coalesce((query ->> 'before')::timestamptz, 'infinity');
