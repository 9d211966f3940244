-- Contents and metadata share one database, so a checkpoint is one transaction.

CREATE TABLE objects (
    -- BLAKE3 of the whole content, however it is encoded.
    hash     BLOB    NOT NULL UNIQUE,
    -- 0: as is. 1: zstd. 2: the 32-byte hashes of its chunks, in order.
    encoding INTEGER NOT NULL,
    data     BLOB    NOT NULL
) STRICT;

-- Objects that failed a read. They are stored afresh when their content is next seen.
CREATE TABLE damaged_objects (
    hash BLOB PRIMARY KEY
) STRICT, WITHOUT ROWID;

CREATE TABLE repos (
    id            TEXT    PRIMARY KEY,
    root          BLOB    NOT NULL,
    watched       INTEGER NOT NULL,
    -- Another project has taken its path.
    replaced      INTEGER NOT NULL,
    -- JSON: what tells this project from another.
    identity      TEXT    NOT NULL,
    missing_since INTEGER,
    -- The persisted stat cache, and the tree whose objects it vouches for.
    stat_cache    BLOB,
    stat_tree     BLOB
) STRICT;

CREATE TABLE checkpoints (
    seq        INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT    NOT NULL UNIQUE,
    repo       TEXT    NOT NULL REFERENCES repos (id) ON DELETE CASCADE,
    -- History is ordered by (position, seq), never by the clock, which can jump.
    -- A checkpoint that names an earlier state shares that state's position.
    position   INTEGER NOT NULL,
    name       TEXT    NOT NULL,
    kind       TEXT    NOT NULL,
    -- Milliseconds since 1970, UTC.
    created_at INTEGER NOT NULL,
    session    TEXT,
    parent     TEXT,
    pinned     INTEGER NOT NULL DEFAULT 0,
    before_mass_deletion INTEGER NOT NULL DEFAULT 0,
    -- Hashes of objects.
    tree       BLOB    NOT NULL,
    context    BLOB    NOT NULL,
    git        BLOB,
    -- JSON: whatever is only ever shown.
    details    TEXT    NOT NULL
) STRICT;

-- Each index costs a page per save. These serve `list`, and a REF by kind or by name.
CREATE INDEX checkpoints_in_order ON checkpoints (repo, position);
CREATE INDEX checkpoints_by_kind ON checkpoints (repo, kind, position);
CREATE INDEX checkpoints_by_name ON checkpoints (repo, name, position);

-- Per repo, the restore under way (finished = 0) and the last one that finished.
CREATE TABLE restores (
    repo     TEXT    NOT NULL REFERENCES repos (id) ON DELETE CASCADE,
    finished INTEGER NOT NULL,
    -- JSON: the ids of the checkpoints that undoing it needs.
    safety   TEXT    NOT NULL,
    -- JSON: each path before and after.
    journal  TEXT    NOT NULL,
    PRIMARY KEY (repo, finished)
) STRICT;
