-- Rewritten by /readyz, to learn whether the database takes writes.
CREATE TABLE probes (
    singleton BIGINT PRIMARY KEY,
    padding BYTEA NOT NULL
);

ALTER TABLE incidents ADD COLUMN replicas TEXT;     -- what each direct sender of the alert last said

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,                    -- the cookie, hashed with the token
    expires_at BIGINT NOT NULL
);

ALTER TABLE incidents ADD COLUMN unserved_at BIGINT;    -- when its last run met a provider that may come back
ALTER TABLE incidents ADD COLUMN comebacks BIGINT NOT NULL DEFAULT 0;
CREATE INDEX unserved_incidents ON incidents (unserved_at) WHERE unserved_at IS NOT NULL;

-- The earlier generation that is shown in place of this one, which did worse.
ALTER TABLE investigation_reports ADD COLUMN kept_from BIGINT;

ALTER TABLE pods ADD COLUMN channels TEXT;              -- the keys of those that it delivers to
ALTER TABLE outbox ADD COLUMN first_channel TEXT;       -- set when it moves to another channel
ALTER TABLE outbox ADD COLUMN recipients TEXT;          -- every channel that the report was meant for
