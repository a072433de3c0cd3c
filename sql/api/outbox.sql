-- Changing when a scheduled event is sent.

-- The worker may have moved relay_at to the old time. This makes it look at the row again.
CREATE FUNCTION webhooks._reschedule() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF webhooks._is_own_write(TG_TABLE_SCHEMA, TG_OP) THEN
        NEW.relay_at := webhooks._relay_stamp();
    END IF;
    RETURN NEW;
END
$$;
CREATE TRIGGER reschedule BEFORE UPDATE OF deliver_at ON webhooks.outbox
    FOR EACH ROW WHEN (OLD.deliver_at IS DISTINCT FROM NEW.deliver_at) EXECUTE FUNCTION webhooks._reschedule();
