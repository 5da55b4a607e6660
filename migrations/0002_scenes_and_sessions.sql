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

-- What one source held, compressed. The scenes of incidents that are close in time share it.
CREATE TABLE readings (
    id TEXT PRIMARY KEY,
    stored_at BIGINT NOT NULL,
    content BYTEA NOT NULL,
    history BYTEA NOT NULL
);

CREATE TABLE scenes (
    incident_id BIGINT NOT NULL REFERENCES incidents (id) ON DELETE CASCADE,
    generation BIGINT NOT NULL,
    stored_at BIGINT NOT NULL,
    question BYTEA NOT NULL,
    PRIMARY KEY (incident_id, generation)
);
CREATE INDEX scenes_by_time ON scenes (stored_at);

CREATE TABLE scene_readings (
    incident_id BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    place BIGINT NOT NULL,
    reading_id TEXT NOT NULL,
    PRIMARY KEY (incident_id, generation, place),
    FOREIGN KEY (incident_id, generation) REFERENCES scenes ON DELETE CASCADE
);
CREATE INDEX scenes_by_reading ON scene_readings (reading_id);

-- Only ever added to. `incidents.feedback` is a copy of an incident's newest.
CREATE TABLE verdicts (
    incident_id BIGINT NOT NULL REFERENCES incidents (id) ON DELETE CASCADE,
    seq BIGINT NOT NULL,
    written_for BIGINT NOT NULL,            -- the incident that the report was written for
    generation BIGINT NOT NULL,             -- 0: known only by the root cause that it judged
    verdict TEXT NOT NULL,
    feedback TEXT NOT NULL,
    PRIMARY KEY (incident_id, seq)
);
CREATE INDEX verdicts_by_report ON verdicts (written_for, generation);

INSERT INTO verdicts (incident_id, seq, written_for, generation, verdict, feedback)
SELECT id, 1, id, 0, CASE WHEN feedback LIKE '{"verdict":"right"%' THEN 'right' ELSE 'wrong' END, feedback
FROM incidents WHERE feedback IS NOT NULL;
