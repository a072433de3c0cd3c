-- Takes the locks that stop publishers. While a request for them waits for an open transaction, every other publisher
-- waits behind it, so each try is short. The outbox comes first, as it does for a publisher, or the two could deadlock.

-- This stops no publisher, and waits for long enough to make autovacuum give way.
LOCK TABLE webhooks.outbox, webhooks._tenant_grant IN SHARE UPDATE EXCLUSIVE MODE;

DO $$
DECLARE
    own_timeout text := current_setting('lock_timeout');
BEGIN
    FOR patience IN 100..2000 BY 100 LOOP
        BEGIN
            PERFORM set_config('lock_timeout', patience || 'ms', true);
            LOCK TABLE webhooks.outbox, webhooks._tenant_grant;
            PERFORM set_config('lock_timeout', own_timeout, true);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(1);
        END;
    END LOOP;
    RAISE lock_not_available USING
        MESSAGE = 'a transaction that has used webhooks.outbox stays open',
        HINT = 'Find it in pg_locks and end it, or wait for it, and update again.';
END
$$;
