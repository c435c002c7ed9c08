-- +goose Up
CREATE TABLE repositories (
    app             TEXT NOT NULL,
    slug            TEXT NOT NULL,
    listed          BOOLEAN NOT NULL, -- it was PUT, and not only ingested
    source_ref      TEXT NOT NULL DEFAULT '',
    last_attempt_at BIGINT NOT NULL DEFAULT 0,
    last_success_at BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (app, slug)
);

-- One row for each key. It is a job until it has an outcome, and the receipt from then on.
CREATE TABLE ingests (
    id            TEXT PRIMARY KEY,
    seq           BIGINT NOT NULL UNIQUE,
    app           TEXT NOT NULL,
    slug          TEXT NOT NULL,
    operation_id  TEXT NOT NULL,
    request       TEXT NOT NULL, -- its digest
    source_ref    TEXT NOT NULL,
    outcome       TEXT NOT NULL DEFAULT '',
    code          TEXT NOT NULL DEFAULT '',
    attempts      INTEGER NOT NULL DEFAULT 0,
    lease_id      TEXT NOT NULL DEFAULT '',
    lease_session TEXT NOT NULL DEFAULT '',
    leased_at     BIGINT NOT NULL DEFAULT 0,
    lease_ends    BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX ingests_waiting ON ingests (seq) WHERE outcome = '';
CREATE INDEX ingests_by_repository ON ingests (app, slug, seq);

-- Both texts are JSON. A row is never changed.
CREATE TABLE snapshots (
    id         TEXT PRIMARY KEY REFERENCES ingests (id),
    provenance TEXT NOT NULL,
    contents   TEXT NOT NULL
);
