-- +goose Up
-- Three of these are JSON, and empty where there is none. A proposal with no policy has the server's limits.
ALTER TABLE proposals ADD COLUMN policy TEXT NOT NULL DEFAULT '';
ALTER TABLE proposals ADD COLUMN original TEXT NOT NULL DEFAULT ''; -- the file that was sent, once a disarmed copy has replaced it
ALTER TABLE proposals ADD COLUMN pictures TEXT NOT NULL DEFAULT '';
ALTER TABLE proposals ADD COLUMN decision_reason TEXT NOT NULL DEFAULT '';
CREATE INDEX proposals_by_decision ON proposals (app, updated_at, seq) WHERE state IN ('approved', 'rejected');
