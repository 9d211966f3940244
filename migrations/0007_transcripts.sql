-- The conversations that agents keep in files, copied a piece at a time. A session's pieces follow
-- one another in the order of `seq`. One whose `start` is 0 begins a new copy, because the agent
-- rewrote or replaced its file.
CREATE TABLE transcript_pieces (
    seq     INTEGER PRIMARY KEY,
    repo    TEXT    NOT NULL,
    session TEXT    NOT NULL,
    -- The agent's file, and the directory that the agent ran in.
    file    BLOB    NOT NULL,
    dir     BLOB    NOT NULL,
    -- Where the piece is in that file, and the BLAKE3 hash of those bytes. A purge changes none of them.
    start   INTEGER NOT NULL,
    length  INTEGER NOT NULL,
    hash    BLOB    NOT NULL,
    -- Set if the prompt with this number was sent when the file ended with this piece.
    turn    INTEGER,
    -- Whole lines, compressed with zstd. Null once a purge has dropped them.
    data    BLOB,
    FOREIGN KEY (repo, session) REFERENCES sessions (repo, id) ON DELETE CASCADE
) STRICT;

CREATE INDEX transcript_pieces_by_session ON transcript_pieces (repo, session);
