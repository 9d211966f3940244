-- The name of the machine that a pulled checkpoint is from. Such a checkpoint has a negative
-- `position`, which `model/order.rs` describes.
ALTER TABLE checkpoints ADD COLUMN machine TEXT;
ALTER TABLE sessions ADD COLUMN is_pulled INTEGER NOT NULL DEFAULT 0;

-- 'mark': the prefix of the mirror that this store writes to. It is kept here so that a new or
-- salvaged store has none, and so can delete nothing there. 'purges': grows with each purge.
-- 'excluded': the repos that were left out of the last push.
CREATE TABLE mirror_state (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- The projects of other machines from which a repo has pulled.
CREATE TABLE mirror_sources (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    repo     TEXT    NOT NULL REFERENCES repos (id) ON DELETE CASCADE,
    machine  TEXT    NOT NULL,
    project  TEXT    NOT NULL,
    -- Another repo here has that project's checkpoints too, so this one's copies get other ids.
    changes_ids INTEGER NOT NULL,
    -- The position, on that machine, of the newest of its checkpoints that was restored here.
    restored INTEGER NOT NULL DEFAULT 0,
    -- The position of the repo's own newest checkpoint just after the last such restore.
    restored_at INTEGER NOT NULL DEFAULT 0,
    UNIQUE (repo, machine, project)
) STRICT;

-- The records that have been pulled. One that is pruned or purged here is not pulled again.
CREATE TABLE pulled_records (
    source  INTEGER NOT NULL REFERENCES mirror_sources (id) ON DELETE CASCADE,
    key     TEXT    NOT NULL,
    -- A hash of its value.
    version INTEGER NOT NULL,
    PRIMARY KEY (source, key)
) STRICT, WITHOUT ROWID;
