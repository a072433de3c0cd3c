-- Puts every subscription under `strict`. A value that differs from that policy becomes the subscription's own.

\ir ../../tables/policies.sql
ALTER TABLE webhooks.tenants ADD COLUMN policy text;
ALTER TABLE webhooks._change ADD COLUMN tenant text COLLATE "C";

DO $$
DECLARE
    p webhooks.policies := r FROM webhooks.policies r WHERE r.name = 'strict';
    setting text;
BEGIN
    -- A constant default fills a new column without rewriting the rows.
    EXECUTE format('ALTER TABLE webhooks._subscription ADD COLUMN policy text NOT NULL DEFAULT %L,
                    ADD COLUMN retry_on text[] NOT NULL DEFAULT %L, ADD COLUMN succeed_on text[] NOT NULL DEFAULT %L,
                    ADD COLUMN overrides text[] NOT NULL DEFAULT ''{}''', p.name, p.retry_on, p.succeed_on);
    FOREACH setting IN ARRAY '{policy,retry_on,succeed_on}'::text[] LOOP
        EXECUTE format('ALTER TABLE webhooks._subscription ALTER %I DROP DEFAULT', setting);
    END LOOP;
    FOREACH setting IN ARRAY '{disable_on,max_attempts,retry_base,retry_cap,timeout}'::text[] LOOP
        EXECUTE format('UPDATE webhooks._subscription SET overrides = overrides || %1$L::text WHERE %1$I <> ($1).%1$I',
                       setting) USING p;
        EXECUTE format('ALTER TABLE webhooks._subscription ALTER %I DROP DEFAULT', setting);
        EXECUTE format('ALTER VIEW webhooks.subscriptions ALTER %I DROP DEFAULT', setting);
    END LOOP;
END
$$;
