-- A session that works in two repos has a row in each.
CREATE TABLE sessions (
    repo       TEXT    NOT NULL REFERENCES repos (id) ON DELETE CASCADE,
    id         TEXT    NOT NULL,
    agent      TEXT    NOT NULL,
    started_at INTEGER NOT NULL,
    active_at  INTEGER NOT NULL,
    ended_at   INTEGER,
    pid        INTEGER,
    -- JSON: prompts, the last reply, to-dos, unsaved buffers.
    state      TEXT    NOT NULL,
    PRIMARY KEY (repo, id)
) STRICT;

CREATE TABLE journal (
    seq     INTEGER PRIMARY KEY,
    repo    TEXT    NOT NULL,
    session TEXT    NOT NULL,
    -- JSON: a prompt, a tool call or a compaction, with its time.
    entry   TEXT    NOT NULL,
    FOREIGN KEY (repo, session) REFERENCES sessions (repo, id) ON DELETE CASCADE
) STRICT;

CREATE INDEX journal_by_session ON journal (repo, session);

-- Every test run, red ones too.
CREATE TABLE test_runs (
    seq  INTEGER PRIMARY KEY AUTOINCREMENT,
    repo TEXT    NOT NULL REFERENCES repos (id) ON DELETE CASCADE,
    at   INTEGER NOT NULL,
    -- JSON: the result, and the tree that was tested where that is known.
    run  TEXT    NOT NULL
) STRICT;

CREATE INDEX test_runs_by_repo ON test_runs (repo);
