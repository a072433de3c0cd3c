-- What tells this installation from a copy of it.

-- The identity of the installation that may send. It is dumped, so a copy finds an identity that is not its own.
-- Concurrent first calls of subscribe each write a row, so that neither waits for the other.
CREATE TABLE webhooks._activation (
    identity text,
    activated_at timestamptz,
    PRIMARY KEY (identity, activated_at)
);

-- Where and when the extension was created. Rows that are older than that came from a restore, even if the row of
-- _activation has not arrived yet. It is a view so that neither a dump nor logical replication can replace it with
-- another database's.
DO $$
BEGIN
    EXECUTE format('CREATE VIEW webhooks._installation (identity, installed_at) AS VALUES (%L, timestamptz %L)',
                   webhooks._identity(), to_json(webhooks._stamp()) #>> '{}');
END
$$;
