CREATE TABLE notes (
    checkpoint TEXT    PRIMARY KEY REFERENCES checkpoints (id) ON DELETE CASCADE,
    repo       TEXT    NOT NULL,
    -- Grows with each note. Restoring a checkpoint puts its note on top again.
    rank       INTEGER NOT NULL,
    restored   INTEGER NOT NULL,
    derived    INTEGER NOT NULL,
    -- The absolute path of the file that it was written to or imported from.
    file       BLOB,
    -- JSON.
    note       TEXT    NOT NULL
) STRICT;

CREATE INDEX notes_by_rank ON notes (repo, rank);

-- Hashes of the note files that have been written or imported, so that none is imported twice.
CREATE TABLE note_files (
    hash BLOB PRIMARY KEY
) STRICT, WITHOUT ROWID;
