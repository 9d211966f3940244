-- Work that a crash must not leave undone. 'wipe': a purge has yet to erase its bytes from the files.
CREATE TABLE chores (
    name TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;
