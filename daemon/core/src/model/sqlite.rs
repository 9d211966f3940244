//! A SQLite database and the files that SQLite keeps beside it. They are valid only together.

use super::RelPath;

/// Every database file starts with these bytes.
pub(crate) const HEADER: &[u8; 16] = b"SQLite format 3\0";
/// An index into the write-ahead log, which SQLite builds again when it is out of date.
pub(crate) const SHARED_MEMORY: &[u8] = b"-shm";
const SUFFIXES: [&[u8]; 3] = [b"-journal", b"-wal", SHARED_MEMORY];
const SMALLEST_PAGE: u64 = 512;

/// Rules out nearly every other file without reading it.
pub(crate) fn has_database_size(size: u64) -> bool {
    size > 0 && size.is_multiple_of(SMALLEST_PAGE)
}

/// The database that this path belongs to, going by its name alone.
pub fn database_of(path: &RelPath) -> Option<RelPath> {
    database_name(path.name()).map(|name| path.parent().join(name))
}

/// The same for a file name.
pub(crate) fn database_name(name: &[u8]) -> Option<&[u8]> {
    SUFFIXES
        .iter()
        .find_map(|suffix| name.strip_suffix(*suffix))
        .filter(|name| super::is_safe_name(name))
}

/// A database's files. The database itself is the last.
pub fn files_of(database: &RelPath) -> [RelPath; 4] {
    let [journal, log, memory] =
        SUFFIXES.map(|suffix| RelPath::new([database.as_bytes(), suffix].concat()));
    [journal, log, memory, database.clone()]
}
