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
