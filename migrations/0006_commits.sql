-- The hash of an object that lists the refs of each git repo. Null in checkpoints of release 0.1.
ALTER TABLE checkpoints ADD COLUMN refs BLOB;

-- Git's objects, as pack files. A pack may be copied after the checkpoint that names its commits,
-- so checkpoints do not refer to packs: they find them through `git_commits`.
CREATE TABLE git_packs (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    -- A hash of the git directory's path and format. All worktrees of a repo share it.
    git_repo INTEGER NOT NULL,
    -- The hash of the pack file. Null for commits that were purged, and are never copied again.
    data     BLOB,
    -- JSON: the parents and tagged objects that its commits need and it does not hold.
    bases    TEXT    NOT NULL,
    -- 0 while its rows in `git_commits` are being added or deleted, which takes many transactions.
    active   INTEGER NOT NULL
) STRICT;

-- The commits and annotated tags in each pack, by git's ids.
CREATE TABLE git_commits (
    id   BLOB    NOT NULL,
    pack INTEGER NOT NULL,
    PRIMARY KEY (id, pack)
) STRICT, WITHOUT ROWID;

CREATE INDEX git_commits_by_pack ON git_commits (pack);
