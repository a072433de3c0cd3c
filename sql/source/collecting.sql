-- What the collector calls. Each call is one transaction and keeps nothing in the session, so a pooler may serve it.
-- The outbox's statistics are always stale, so the plans are pinned to its index.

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
CREATE OR REPLACE FUNCTION webhooks._activity() RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN concat(pg_sequence_last_value('webhooks.outbox_seq_seq'), ' ', md5(pg_current_snapshot()::text));
END
$$;

-- The first rows of the tenants from `low` up to but without `high`, which may be empty for no bound. Each row is
-- twelve bytes of `places`: its seq, and how large it is.
CREATE OR REPLACE FUNCTION webhooks._list(low text, high text, most_rows bigint, most_tenants bigint)
    RETURNS TABLE (owner text, places bytea)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashagg = off
    SET max_parallel_workers_per_gather = 0 SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF high = '' THEN
        RETURN QUERY
        SELECT tenant, string_agg(int8send(seq) || int4send(weight), '')
        FROM (SELECT tenant, seq, coalesce(size, 0) + coalesce(256 * cardinality(channels), 0) AS weight
              FROM webhooks.outbox WHERE refusal = '' AND tenant >= low COLLATE "C"
              ORDER BY tenant, seq LIMIT most_rows) waiting
        GROUP BY tenant ORDER BY tenant LIMIT most_tenants;
    ELSE
        RETURN QUERY
        SELECT tenant, string_agg(int8send(seq) || int4send(weight), '')
        FROM (SELECT tenant, seq, coalesce(size, 0) + coalesce(256 * cardinality(channels), 0) AS weight
              FROM webhooks.outbox WHERE refusal = '' AND tenant >= low COLLATE "C" AND tenant < high COLLATE "C"
              ORDER BY tenant, seq LIMIT most_rows) waiting
        GROUP BY tenant ORDER BY tenant LIMIT most_tenants;
    END IF;
END
$$;

-- These rows, without any payload that is over the limit.
CREATE OR REPLACE FUNCTION webhooks._fetch(caller text, tenants text[], seqs bigint[], max_size bigint)
    RETURNS TABLE (seq bigint, tenant text, created_at timestamptz, id text, type text, payload json, version text,
                   ordering_key text, subject text, deliver_at timestamptz, channels text, size bigint,
                   read_at timestamptz)
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
    SET max_parallel_workers_per_gather = 0 SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    read_at CONSTANT timestamptz := clock_timestamp();
BEGIN
    PERFORM webhooks._require_collector(caller);
    -- A row may be visible before its commit is safe. This lock is written to the WAL, so our own commit waits until
    -- all earlier ones are on the disk and on the synchronous standby.
    PERFORM FROM webhooks.collectors FOR KEY SHARE;
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    RETURN QUERY
    SELECT o.seq, o.tenant, o.created_at, o.id, o.type, CASE WHEN o.size <= max_size THEN o.payload END, o.version,
           o.ordering_key, o.subject, o.deliver_at, nullif(array_to_string(o.channels, chr(10), chr(1)), ''),
           o.size::bigint, read_at
    FROM unnest(tenants, seqs) wanted (tenant, seq)
    JOIN webhooks.outbox o ON o.refusal = '' AND o.tenant = wanted.tenant COLLATE "C" AND o.seq = wanted.seq;
END
$$;

-- Deletes each row whose refusal is empty, and marks the others. Returns those that it had to leave, because
-- somebody has locked them. After a failover a seq may name another row, so created_at must match too.
CREATE OR REPLACE FUNCTION webhooks._settle(tenants text[], seqs bigint[], times timestamptz[], refusals text[])
    RETURNS SETOF bigint
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off SET lock_timeout = '100ms'
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
    SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    n integer;
BEGIN
    -- If a crash undoes this, the rows are collected again and dropped as repeats.
    PERFORM set_config('synchronous_commit', 'off', true);
    IF '' = ALL (refusals) THEN
        BEGIN
            DELETE FROM webhooks.outbox o USING unnest(tenants, seqs, times) done (tenant, seq, created_at)
            WHERE o.refusal = '' AND o.tenant = done.tenant COLLATE "C" AND o.seq = done.seq
                  AND o.created_at = done.created_at;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            NULL;
        END;
    END IF;
    -- Row by row, since Citus locks rows only within one shard.
    FOR n IN 1..cardinality(seqs) LOOP
        PERFORM FROM webhooks.outbox
        WHERE refusal = '' AND tenant = tenants[n] COLLATE "C" AND seq = seqs[n] AND created_at = times[n]
        FOR UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            RETURN QUERY SELECT seq FROM webhooks.outbox
            WHERE refusal = '' AND tenant = tenants[n] COLLATE "C" AND seq = seqs[n] AND created_at = times[n];
        ELSIF refusals[n] = '' THEN
            DELETE FROM webhooks.outbox WHERE refusal = '' AND tenant = tenants[n] COLLATE "C" AND seq = seqs[n];
        ELSE
            UPDATE webhooks.outbox SET refusal = refusals[n]
            WHERE refusal = '' AND tenant = tenants[n] COLLATE "C" AND seq = seqs[n];
        END IF;
    END LOOP;
END
$$;

-- How much waits, for how many microseconds the oldest row has been due, and what was refused. Counting stops at five
-- million, as nothing is collected meanwhile.
CREATE OR REPLACE FUNCTION webhooks._survey(caller text, OUT depth bigint, OUT age bigint, OUT refused bigint,
                                            OUT reason text)
    LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
    SET enable_seqscan = off SET enable_bitmapscan = off SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    oldest timestamptz;
BEGIN
    PERFORM webhooks._require_collector(caller);
    SELECT count(*), min(due) FILTER (WHERE isfinite(due)) INTO depth, oldest
    FROM (SELECT greatest(created_at, deliver_at) AS due FROM webhooks.outbox WHERE refusal = '' LIMIT 5000000) waiting;
    age := extract(epoch FROM clock_timestamp() - oldest) * 1000000;
    SELECT count(*), min(refusal) INTO refused, reason FROM webhooks.outbox WHERE refusal > '';
END
$$;
