-- NOT VALID, so that adding it to an outbox that has rows, as an update does, does not read them again.
ALTER TABLE webhooks.outbox ADD CONSTRAINT valid_event CHECK (
    webhooks._admit(id, tenant, type, payload, version, ordering_key, subject, deliver_at, created_at, relay_at,
                    channels, published_at)) NOT VALID;
