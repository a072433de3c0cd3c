-- What the collector calls. Each call is one transaction and keeps nothing in the session, so a pooler may serve it.
-- The outbox's statistics are always stale, so the plans are pinned to its index. Without row security, a policy
-- that would hide waiting rows raises an error instead.

-- The installations that have collected from here. The latest one does now.
IF pg_catalog.to_regclass('webhooks.collectors') IS NULL THEN
    CREATE TABLE webhooks.collectors (
        turn integer PRIMARY KEY,
        installation text NOT NULL,
        move text,  -- names the call of move_source that brought it, so that each call counts once
        since timestamptz NOT NULL DEFAULT now()
    );
END IF;

CREATE OR REPLACE FUNCTION webhooks._require_collector(caller text) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF caller IS DISTINCT FROM (SELECT installation FROM webhooks.collectors ORDER BY turn DESC LIMIT 1) THEN
        RAISE object_in_use USING MESSAGE = 'another installation collects from this source';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION webhooks._claim(caller text, asked_move text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
BEGIN
    INSERT INTO webhooks.collectors (turn, installation, move)
    SELECT coalesce(max(turn), 0) + 1, caller, asked_move FROM webhooks.collectors
    HAVING count(*) = 0 OR asked_move <> '' AND count(*) FILTER (WHERE move = asked_move) = 0
    ON CONFLICT DO NOTHING;
    PERFORM webhooks._require_collector(caller);
END
$$;

-- Changes with every insert into the outbox and every commit, and costs less than a look at the table.
CREATE OR REPLACE FUNCTION webhooks._activity(OUT last_seq bigint, OUT commits bigint)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    last_seq := coalesce(pg_sequence_last_value('webhooks.outbox_seq_seq'), 0);
    commits := hashtextextended(pg_current_snapshot()::text, 0);
END
$$;

-- The first rows of the tenants from `low` up to but without `high`, which may be empty for no bound. Each row is
-- twelve bytes of `places`: its seq, and how large it is.
--
-- With `newer_than` it lists only tenants that have a row with a greater seq. The index alone answers that test, so
-- older rows that are dead or not yet committed cost no look at the table.
CREATE OR REPLACE FUNCTION webhooks._list(low text, high text, most_rows bigint, most_tenants bigint,
                                          newer_than bigint)
    RETURNS TABLE (owner text, places bytea)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashagg = off
    SET max_parallel_workers_per_gather = 0 SET row_security = off AS $$
DECLARE
    active text[];
    one_tenant text;
BEGIN
    IF newer_than > 0 THEN
        SELECT array_agg(DISTINCT tenant ORDER BY tenant) INTO active
        FROM (SELECT tenant FROM webhooks.outbox
              WHERE refusal = '' AND tenant >= low AND (high = '' OR tenant < high) AND seq > newer_than
              ORDER BY tenant, seq LIMIT most_rows) recent;
        FOREACH one_tenant IN ARRAY coalesce(active[:most_tenants], '{}') LOOP
            EXIT WHEN most_rows = 0;
            SELECT * INTO owner, places FROM webhooks._list(one_tenant, one_tenant || chr(1), most_rows, 1, 0);
            CONTINUE WHEN places IS NULL;
            most_rows := most_rows - length(places) / 12;
            RETURN NEXT;
        END LOOP;
    ELSIF high = '' THEN
        RETURN QUERY
        SELECT tenant, string_agg(int8send(seq) || int4send(weight), '')
        FROM (SELECT tenant, seq, coalesce(size, 0) + coalesce(256 * cardinality(channels), 0) AS weight
              FROM webhooks.outbox WHERE refusal = '' AND tenant >= low
              ORDER BY tenant, seq LIMIT most_rows) waiting
        GROUP BY tenant ORDER BY tenant LIMIT most_tenants;
    ELSE
        RETURN QUERY
        SELECT tenant, string_agg(int8send(seq) || int4send(weight), '')
        FROM (SELECT tenant, seq, coalesce(size, 0) + coalesce(256 * cardinality(channels), 0) AS weight
              FROM webhooks.outbox WHERE refusal = '' AND tenant >= low AND tenant < high
              ORDER BY tenant, seq LIMIT most_rows) waiting
        GROUP BY tenant ORDER BY tenant LIMIT most_tenants;
    END IF;
END
$$;

-- Divides a batch into short runs of one tenant. A statement for each is a range of the index whatever the planner
-- believes, and on Citus it goes to one shard.
CREATE OR REPLACE FUNCTION webhooks._runs(tenants text[], batch bigint[], batch_times timestamptz[])
    RETURNS TABLE (tenant text, low bigint, high bigint, seqs bigint[], times timestamptz[]) LANGUAGE sql STABLE AS $$
    SELECT tenant, min(seq), max(seq), array_agg(seq), array_agg(created_at)
    FROM unnest(tenants, batch, batch_times) WITH ORDINALITY keys (tenant, seq, created_at, n)
    GROUP BY tenant, n / 128
$$;

-- These rows, without any payload that is over the limit.
CREATE OR REPLACE FUNCTION webhooks._fetch(caller text, tenants text[], seqs bigint[], max_size bigint)
    RETURNS TABLE (seq bigint, tenant text, created_at timestamptz, id text, type text, payload json, version text,
                   ordering_key text, subject text, deliver_at timestamptz, channels text, size bigint,
                   read_at timestamptz)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET enable_seqscan = off SET enable_bitmapscan = off SET max_parallel_workers_per_gather = 0
    SET row_security = off AS $$
DECLARE
    run record;
    read_at CONSTANT timestamptz := clock_timestamp();
BEGIN
    PERFORM webhooks._require_collector(caller);
    -- A row may be visible before its commit is safe. This lock is written to the WAL, so our own commit waits until
    -- all earlier ones are on the disk and on the synchronous standby.
    PERFORM FROM webhooks.collectors FOR KEY SHARE;
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    FOR run IN SELECT * FROM webhooks._runs(tenants, seqs, NULL) LOOP
        RETURN QUERY
        SELECT o.seq, o.tenant, o.created_at, o.id, o.type, CASE WHEN o.size <= max_size THEN o.payload END, o.version,
               o.ordering_key, o.subject, o.deliver_at, nullif(array_to_string(o.channels, chr(10), chr(1)), ''),
               o.size::bigint, read_at
        FROM webhooks.outbox o
        WHERE o.refusal = '' AND o.tenant = run.tenant AND o.seq BETWEEN run.low AND run.high
              AND array_position(run.seqs, o.seq) > 0;
    END LOOP;
END
$$;

-- Deletes each row whose refusal is empty, and marks the others. Returns those that it had to leave, because
-- somebody has locked them. After a failover a seq may name another row, so created_at must match too.
CREATE OR REPLACE FUNCTION webhooks._settle(tenants text[], seqs bigint[], times timestamptz[], refusals text[])
    RETURNS SETOF bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '100ms'
    SET enable_seqscan = off SET enable_bitmapscan = off SET row_security = off AS $$
DECLARE
    run record;
    one_tenant text;
    one_seq bigint;
    one_time timestamptz;
    reason text;
    locked bigint;
BEGIN
    -- If a crash undoes this, the rows are collected again and dropped as repeats.
    PERFORM set_config('synchronous_commit', 'off', true);
    IF '' = ALL (refusals) THEN
        BEGIN
            FOR run IN SELECT * FROM webhooks._runs(tenants, seqs, times) LOOP
                DELETE FROM webhooks.outbox
                WHERE refusal = '' AND tenant = run.tenant AND seq BETWEEN run.low AND run.high
                      AND created_at = run.times[array_position(run.seqs, seq)];
            END LOOP;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            NULL;
        END;
    END IF;
    -- Row by row, since Citus locks rows only within one shard.
    FOR one_tenant, one_seq, one_time, reason IN SELECT * FROM unnest(tenants, seqs, times, refusals) LOOP
        SELECT seq INTO locked FROM webhooks.outbox
        WHERE refusal = '' AND tenant = one_tenant AND seq = one_seq AND created_at = one_time FOR UPDATE SKIP LOCKED;
        IF locked IS NULL THEN
            RETURN QUERY SELECT seq FROM webhooks.outbox
            WHERE refusal = '' AND tenant = one_tenant AND seq = one_seq AND created_at = one_time;
        ELSIF reason = '' THEN
            DELETE FROM webhooks.outbox WHERE refusal = '' AND tenant = one_tenant AND seq = one_seq;
        ELSE
            UPDATE webhooks.outbox SET refusal = reason WHERE refusal = '' AND tenant = one_tenant AND seq = one_seq;
        END IF;
    END LOOP;
END
$$;

-- What was refused, and if `counting`, how much waits and for how many microseconds the oldest row has been due.
-- Nothing is collected meanwhile, so a large backlog is only estimated.
CREATE OR REPLACE FUNCTION webhooks._survey(caller text, counting boolean, OUT depth bigint, OUT age bigint,
                                            OUT refused bigint, OUT reason text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET enable_seqscan = off SET enable_bitmapscan = off SET max_parallel_workers_per_gather = 0
    SET row_security = off AS $$
DECLARE
    oldest timestamptz;
    first_seq bigint;
BEGIN
    PERFORM webhooks._require_collector(caller);
    IF counting THEN
        SELECT count(*), min(due) FILTER (WHERE isfinite(due)), min(seq) INTO depth, oldest, first_seq
        FROM (SELECT greatest(created_at, deliver_at) AS due, seq FROM webhooks.outbox
              WHERE refusal = '' LIMIT 100000) waiting;
        age := extract(epoch FROM clock_timestamp() - oldest) * 1000000;
        IF depth = 100000 THEN
            -- A publisher can give any seq, which must not make this overflow.
            depth := greatest(depth, (webhooks._activity()).last_seq - greatest(first_seq, 1) + 1);
        END IF;
    END IF;
    SELECT count(*), min(refusal) INTO refused, reason FROM webhooks.outbox WHERE refusal > '';
END
$$;
