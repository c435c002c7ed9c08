-- +goose Up
-- A link has no digest and no bytes until it has been fetched.
ALTER TABLE proposals ADD COLUMN url TEXT NOT NULL DEFAULT '';
ALTER TABLE proposals ADD COLUMN final_url TEXT NOT NULL DEFAULT '';
ALTER TABLE proposals ADD COLUMN redirects INTEGER NOT NULL DEFAULT 0;
ALTER TABLE proposals ADD COLUMN callback_path TEXT NOT NULL DEFAULT '';

-- Who is signed in to the review page.
CREATE TABLE reviewers (
    cookie_hash TEXT PRIMARY KEY,
    token_hash  TEXT NOT NULL,
    expires_at  BIGINT NOT NULL
);

-- The first five columns of this and of object_jobs are those of package queue.
CREATE TABLE deliveries (
    id       TEXT PRIMARY KEY,
    app      TEXT NOT NULL,
    due_at   BIGINT NOT NULL,
    claim    TEXT NOT NULL DEFAULT '',
    failures INTEGER NOT NULL DEFAULT 0,
    path     TEXT NOT NULL,
    body     TEXT NOT NULL
);
CREATE INDEX deliveries_by_turn ON deliveries (app, due_at);

CREATE TABLE object_jobs (
    id         TEXT PRIMARY KEY,
    app        TEXT NOT NULL,
    due_at     BIGINT NOT NULL,
    claim      TEXT NOT NULL DEFAULT '',
    failures   INTEGER NOT NULL DEFAULT 0,
    object_key TEXT NOT NULL,
    requests   BIGINT NOT NULL DEFAULT 0 -- so that a request that comes during the scan gets one of its own
);
CREATE INDEX object_jobs_by_turn ON object_jobs (app, due_at);

CREATE TABLE object_callbacks (
    job_id  TEXT NOT NULL REFERENCES object_jobs (id),
    path    TEXT NOT NULL,
    request BIGINT NOT NULL,
    PRIMARY KEY (job_id, path)
);

-- What is known of an object, and is not in its tags.
CREATE TABLE object_results (
    id         TEXT PRIMARY KEY,
    identity   TEXT NOT NULL,
    state      TEXT NOT NULL,
    engine     TEXT NOT NULL,
    signature  TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX object_results_by_age ON object_results (expires_at);

CREATE TABLE object_apps (
    app          TEXT PRIMARY KEY,
    window_ends  BIGINT NOT NULL,
    requests     INTEGER NOT NULL,
    paused_until BIGINT NOT NULL DEFAULT 0
);
