-- What tells this installation from a copy of it.

-- Where the data may be sent from. It is dumped, so a copy finds a stamp that is not its own.
-- Concurrent first calls of subscribe each write a row, so that neither waits for the other.
CREATE TABLE webhooks._activation (
    identity text,
    activated_at timestamptz,
    PRIMARY KEY (identity, activated_at)
);

-- Where and when the extension was created. Older rows came from elsewhere, even if their stamp has not arrived yet.
-- It is a view so that neither a dump nor logical replication brings another database's answer.
DO $$
BEGIN
    EXECUTE format('CREATE VIEW webhooks._installation (identity, installed_at) AS VALUES (%L, timestamptz %L)',
                   webhooks._identity(), to_json(webhooks._stamp()) #>> '{}');
END
$$;
