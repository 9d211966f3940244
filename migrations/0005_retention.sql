-- The checkpoints at which an agent's turn began or ended. Thinning spares them.
CREATE TABLE turn_boundaries (
    checkpoint TEXT PRIMARY KEY REFERENCES checkpoints (id) ON DELETE CASCADE
) STRICT, WITHOUT ROWID;

-- The latest sessions that were pruned, so that a command can tell them from a mistyped id.
CREATE TABLE pruned_sessions (
    repo     TEXT    NOT NULL REFERENCES repos (id) ON DELETE CASCADE,
    id       TEXT    NOT NULL,
    ended_at INTEGER NOT NULL,
    PRIMARY KEY (repo, id)
) STRICT, WITHOUT ROWID;
