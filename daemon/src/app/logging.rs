//! The log: to a file of bounded size, and in the foreground to the terminal too.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use tracing_subscriber::fmt::format::Writer;

use crate::process::open_for_append;

/// The log and its one predecessor each stay under this size.
const MAX_BYTES: u64 = 2 << 20;

pub fn start(path: PathBuf, to_stderr: bool) {
    let time: fn(&mut Writer<'_>) -> std::fmt::Result =
        |out| write!(out, "{}", chrono::Local::now().format("%F %T"));
    let log = std::sync::Mutex::new(Log { path, max_bytes: MAX_BYTES, file: None, to_stderr });
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::INFO)
        .with_target(false)
        .with_timer(time);
    let _ = subscriber.with_writer(log).try_init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

struct Log {
    path: PathBuf,
    max_bytes: u64,
    file: Option<File>,
    to_stderr: bool,
}

impl Log {
    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let mut file = self.file.take().map_or_else(|| open_for_append(&self.path), Ok)?;
        if file.metadata()?.len() + line.len() as u64 > self.max_bytes {
            std::fs::rename(&self.path, self.path.with_added_extension("1"))?;
            file = open_for_append(&self.path)?;
        }
        file.write_all(line)?;
        self.file = Some(file);
        Ok(())
    }
}

impl Write for Log {
    /// Never fails: a full disk or a closed terminal is no reason to stop saving.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.append(line);
        if self.to_stderr {
            let _ = io::stderr().write_all(line);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_newest_lines_in_two_bounded_files() {
        let dir = tempfile::tempdir().unwrap();
        let mut log =
            Log { path: dir.path().join("log"), max_bytes: 10, file: None, to_stderr: false };
        for n in 100..120 {
            log.write_all(format!("{n}\n").as_bytes()).unwrap();
        }
        let read = |name| std::fs::read_to_string(dir.path().join(name)).unwrap();
        assert_eq!([read("log.1"), read("log")], ["116\n117\n", "118\n119\n"]);
        assert_eq!(dir.path().read_dir().unwrap().count(), 2);
    }
}
