-- One schema for SQLite and PostgreSQL. Times are BIGINT epoch milliseconds, flags are 0 or 1, and JSON is TEXT.

CREATE TABLE installation (
    singleton BIGINT PRIMARY KEY,
    id TEXT NOT NULL,
    redaction_salt TEXT NOT NULL,
    last_incident_id BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE incidents (
    id BIGINT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    rule TEXT NOT NULL,
    severity BIGINT NOT NULL,
    service TEXT,
    device_id TEXT,
    alert TEXT NOT NULL,
    words TEXT NOT NULL,                    -- the alert in lower case, for search
    starts_at BIGINT NOT NULL,              -- as the sender gave it: names the episode
    fired_at BIGINT NOT NULL,               -- the same, but never in the future
    expires_at BIGINT NOT NULL,
    resolved_at BIGINT,
    expired BIGINT NOT NULL DEFAULT 0,      -- closed by silence, so a repeat may reopen it

    -- Work is owed while requested > settled.
    requested BIGINT NOT NULL,
    settled BIGINT NOT NULL DEFAULT 0,
    requested_at BIGINT NOT NULL,
    lane BIGINT NOT NULL DEFAULT 0,
    locale TEXT,
    hint TEXT,
    request_id TEXT,                        -- of the last inbox entry, which may be handled twice

    -- Copied from the reports, for lists and scans.
    state TEXT NOT NULL,
    engine TEXT,
    root_cause TEXT,
    top_suspect TEXT,
    ready_at BIGINT,
    modelless_at BIGINT,                    -- when a pod with no model settled it

    reused_from BIGINT,
    recheck_at BIGINT,
    feedback TEXT
);
CREATE INDEX incidents_by_fingerprint ON incidents (fingerprint, id);
CREATE INDEX incidents_by_time ON incidents (fired_at);
CREATE INDEX incidents_by_rule ON incidents (rule, id);
CREATE INDEX incidents_by_severity ON incidents (severity, id);
CREATE INDEX incidents_by_state ON incidents (state, id);
CREATE INDEX incidents_by_service ON incidents (service, id) WHERE service IS NOT NULL;
CREATE INDEX incidents_by_suspect ON incidents (top_suspect, fired_at) WHERE top_suspect IS NOT NULL;
CREATE INDEX open_incidents ON incidents (id) WHERE resolved_at IS NULL;
CREATE INDEX open_incidents_by_time ON incidents (fired_at) WHERE resolved_at IS NULL;
CREATE INDEX expiring_incidents ON incidents (expires_at) WHERE resolved_at IS NULL;
CREATE INDEX owed_incidents ON incidents (lane, severity, id) WHERE requested > settled;
CREATE INDEX modelless_incidents ON incidents (modelless_at) WHERE modelless_at IS NOT NULL;
CREATE INDEX reusing_incidents ON incidents (reused_from) WHERE reused_from IS NOT NULL;
CREATE INDEX incidents_to_recheck ON incidents (recheck_at) WHERE recheck_at IS NOT NULL;

CREATE TABLE investigation_reports (
    incident_id BIGINT NOT NULL REFERENCES incidents (id) ON DELETE CASCADE,
    generation BIGINT NOT NULL,
    status TEXT NOT NULL,                   -- running, ready, skipped, failed or superseded
    reason TEXT,
    locale TEXT NOT NULL,
    worker_id TEXT NOT NULL,
    fence BIGINT NOT NULL DEFAULT 1,        -- grows with each new owner; every write names it
    lease_until BIGINT NOT NULL DEFAULT 0,  -- 0 on a running row: handed over, not crashed
    crashes BIGINT NOT NULL DEFAULT 0,
    correlation TEXT,
    findings TEXT,
    created_at BIGINT NOT NULL,
    ready_at BIGINT,
    PRIMARY KEY (incident_id, generation)
);
CREATE UNIQUE INDEX one_run_per_incident ON investigation_reports (incident_id) WHERE status = 'running';

CREATE TABLE chat_messages (
    incident_id BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    fence BIGINT NOT NULL,
    role TEXT NOT NULL,
    step BIGINT,
    message TEXT NOT NULL,
    raw TEXT,
    PRIMARY KEY (incident_id, generation, seq),
    FOREIGN KEY (incident_id, generation) REFERENCES investigation_reports ON DELETE CASCADE
);

CREATE TABLE pods (
    id TEXT PRIMARY KEY,
    slots BIGINT NOT NULL,
    min_severity BIGINT NOT NULL,
    has_model BIGINT NOT NULL,
    alive_until BIGINT NOT NULL
);

CREATE TABLE changes (
    id TEXT PRIMARY KEY,
    at BIGINT NOT NULL,
    change TEXT NOT NULL
);
CREATE INDEX changes_by_time ON changes (at);

CREATE TABLE token_usage (
    day BIGINT PRIMARY KEY,
    used BIGINT NOT NULL,
    last_grant BIGINT NOT NULL
);

CREATE TABLE outbox (
    incident_id BIGINT NOT NULL,
    generation BIGINT NOT NULL,
    channel TEXT NOT NULL,
    paced BIGINT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    PRIMARY KEY (incident_id, generation, channel),
    FOREIGN KEY (incident_id, generation) REFERENCES investigation_reports ON DELETE CASCADE
);
CREATE INDEX outbox_by_channel ON outbox (channel, due_at);

CREATE TABLE channels (
    id TEXT PRIMARY KEY,
    busy_until BIGINT NOT NULL              -- runs ahead of the clock by one interval per message
);
