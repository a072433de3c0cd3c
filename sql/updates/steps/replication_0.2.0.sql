-- Makes the tables fit for logical replication.

DROP INDEX webhooks._audit_at, webhooks._repeat_at, webhooks._rate_booking_expiry;
ALTER TABLE webhooks._audit ADD PRIMARY KEY (at), REPLICA IDENTITY DEFAULT;
ALTER TABLE webhooks._repeat ADD PRIMARY KEY (at, tenant), REPLICA IDENTITY DEFAULT;
ALTER TABLE webhooks._rate_booking ADD PRIMARY KEY (expires_at, limiter), REPLICA IDENTITY DEFAULT;
ALTER TABLE webhooks._change ADD COLUMN id uuid PRIMARY KEY DEFAULT gen_random_uuid(), REPLICA IDENTITY DEFAULT;

-- On a subscriber, the table also holds the publisher's row.
DO $$
DECLARE
    command text := format('CREATE VIEW webhooks._installation (identity, installed_at) AS VALUES (%L, timestamptz %L)',
                           identity, to_json(installed_at) #>> '{}')
                    FROM webhooks._installation ORDER BY identity = webhooks._identity() DESC LIMIT 1;
BEGIN
    DROP TABLE webhooks._installation;
    EXECUTE command;
END
$$;
