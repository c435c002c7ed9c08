-- One text for SQLite and PostgreSQL. Times are Unix milliseconds.
-- A migration that has been released is never edited: add another.

-- +goose Up
CREATE TABLE activation (
    id       INTEGER PRIMARY KEY CHECK (id = 1),
    is_off   BOOLEAN NOT NULL,
    on_since BIGINT NOT NULL
);
INSERT INTO activation VALUES (1, FALSE, 0);

-- What the replicas must agree on about their clamd.
CREATE TABLE scanner (
    id          INTEGER PRIMARY KEY CHECK (id = 1),
    incident    BIGINT NOT NULL, -- counts the faults that led to a SHUTDOWN
    faulted     BOOLEAN NOT NULL,
    faulted_at  BIGINT NOT NULL,
    told        BOOLEAN NOT NULL, -- the SHUTDOWN reached it
    reloaded_at BIGINT NOT NULL
);
INSERT INTO scanner VALUES (1, 0, FALSE, 0, FALSE, 0);

CREATE TABLE roles (
    role       TEXT PRIMARY KEY,
    polled_at  BIGINT NOT NULL,
    paid_until BIGINT NOT NULL -- microseconds: when the leases so far are within the rate
);

CREATE TABLE sessions (
    token_hash  TEXT PRIMARY KEY,
    secret_hash TEXT NOT NULL,
    role        TEXT NOT NULL,
    checker_id  TEXT NOT NULL,
    renewed_at  BIGINT NOT NULL,
    UNIQUE (role, checker_id)
);

CREATE TABLE proposals (
    id            TEXT PRIMARY KEY,
    seq           BIGINT NOT NULL UNIQUE,
    app           TEXT NOT NULL,
    subject       TEXT NOT NULL,
    proposer      TEXT NOT NULL,
    origin        TEXT NOT NULL,
    sha256        TEXT NOT NULL,
    size          BIGINT NOT NULL,
    replaces      TEXT NOT NULL, -- the subject's approved proposal at the claim
    created_at    BIGINT NOT NULL,
    updated_at    BIGINT NOT NULL,
    state         TEXT NOT NULL,
    code          TEXT NOT NULL DEFAULT '',
    facts         TEXT NOT NULL DEFAULT '',
    purge_at      BIGINT, -- when the bytes are to be deleted
    -- While it is checking, a proposal is a job.
    stage         TEXT NOT NULL,
    rescan_at     BIGINT NOT NULL,
    offered_at    BIGINT NOT NULL,
    attempts      INTEGER NOT NULL DEFAULT 0,
    lease_id      TEXT NOT NULL DEFAULT '',
    lease_session TEXT NOT NULL DEFAULT '',
    leased_at     BIGINT NOT NULL DEFAULT 0,
    lease_ends    BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX proposals_checking ON proposals (seq) WHERE state = 'checking';
CREATE INDEX proposals_to_purge ON proposals (purge_at) WHERE purge_at IS NOT NULL;
CREATE INDEX proposals_by_app ON proposals (app, seq);
CREATE INDEX proposals_by_state ON proposals (app, state, seq);
CREATE INDEX proposals_by_subject ON proposals (app, subject, seq);

-- The quarantine. A row is written once, and only ever deleted.
CREATE TABLE files (
    proposal_id TEXT PRIMARY KEY REFERENCES proposals (id),
    content     BYTEA NOT NULL
);

-- Written by the API's own scan. No checker call writes here.
CREATE TABLE scans (
    proposal_id       TEXT PRIMARY KEY REFERENCES proposals (id),
    outcome           TEXT NOT NULL,
    threat            TEXT NOT NULL,
    engine            TEXT NOT NULL,
    signature_version BIGINT NOT NULL,
    signature_date    BIGINT NOT NULL,
    scanned_at        BIGINT NOT NULL
);

CREATE TABLE approvals (
    app         TEXT NOT NULL,
    subject     TEXT NOT NULL,
    proposal_id TEXT NOT NULL REFERENCES proposals (id),
    PRIMARY KEY (app, subject)
);

-- Results that were taken, so that a replay can be told from a second opinion.
CREATE TABLE receipts (
    fingerprint TEXT PRIMARY KEY,
    taken_at    BIGINT NOT NULL
);
CREATE INDEX receipts_by_age ON receipts (taken_at);

-- Abnormal jobs, against a proposer and against bytes.
CREATE TABLE strikes (
    app          TEXT NOT NULL,
    kind         TEXT NOT NULL,
    name         TEXT NOT NULL,
    counts_until BIGINT NOT NULL,
    barred       BOOLEAN NOT NULL,
    PRIMARY KEY (app, kind, name)
);
