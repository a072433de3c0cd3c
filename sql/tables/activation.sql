-- What tells this installation from a copy of it.

-- Where the data may be sent from. It is dumped, so a copy finds a stamp that is not its own.
-- Concurrent first calls of subscribe each write a row, so that neither waits for the other.
CREATE TABLE webhooks._activation (
    identity text,
    activated_at timestamptz,
    PRIMARY KEY (identity, activated_at)
);

-- Not dumped: rows older than this came from a dump, even if its stamp has not been restored yet.
CREATE TABLE webhooks._installation (
    identity text PRIMARY KEY,
    installed_at timestamptz NOT NULL
);
INSERT INTO webhooks._installation VALUES (webhooks._identity(), webhooks._stamp());
