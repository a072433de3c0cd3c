-- Databases without the extension, from whose outboxes the collector takes events.

CREATE TABLE webhooks._source (
    name text COLLATE "C" PRIMARY KEY,
    id text COLLATE "C" NOT NULL,  -- new with each add_source and move_source
    conninfo bytea NOT NULL,  -- sealed
    poll_interval interval NOT NULL,
    moved_to text,  -- the installation in which move_source was called
    added_at timestamptz NOT NULL
);

-- What the collector last found. Only it writes here, so it never waits for a user. Times are by this server's clock.
CREATE TABLE webhooks._source_status (
    source_id text COLLATE "C" PRIMARY KEY,
    state text NOT NULL,
    depth bigint,
    oldest_at timestamptz,
    refused bigint,
    seen_at timestamptz,  -- when the source was last known to be in order
    collected_at timestamptz,
    error text
);
