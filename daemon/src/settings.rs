//! Follows a configuration file as it changes, and falls back on its last good version.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ckpt_api::Problem;
use ckpt_api::config::{self, Config, Source};

use crate::error::{Error, IoContext, Result};

/// An editor empties a file before it writes it. A file counts as empty on purpose only after this long.
const EMPTY_ON_PURPOSE: Duration = Duration::from_secs(1);

/// The settings in force, and what is wrong with the files behind them.
#[derive(Debug, Default)]
pub struct Loaded {
    pub config: Config,
    /// While set, `config` is from the last good version of the file.
    pub broken: Option<Error>,
    pub refused: Vec<Problem>,
}

#[derive(Default)]
pub struct ConfigFile {
    /// The bytes and the base settings that `loaded` was made from.
    inputs: Option<(Result<Vec<u8>>, Config)>,
    /// Read from its copy on first use.
    last_good: Option<Vec<u8>>,
    empty_since: Option<Instant>,
    loaded: Arc<Loaded>,
}

pub struct Location {
    pub file: PathBuf,
    /// In ckpt's own directory, where the last good version outlasts a restart.
    pub copy: PathBuf,
    pub source: Source,
}

impl ConfigFile {
    /// Reads the file, which takes microseconds, and parses it if it or `base` has changed.
    pub fn load(&mut self, at: &Location, base: &Config) -> Arc<Loaded> {
        let bytes = config::read_file(&at.file).map_err(Error::from);
        if self.inputs.as_ref().is_some_and(|(old, old_base)| *old == bytes && old_base == base) {
            if self.empty_since.take_if(|since| since.elapsed() >= EMPTY_ON_PURPOSE).is_some() {
                self.save_last_good(at, &[]);
            }
            return self.loaded.clone();
        }
        let parse =
            |bytes: &[u8]| config::parse(base, bytes, &at.file, at.source).map_err(Error::from);
        let text = bytes.as_deref().unwrap_or_default();
        self.empty_since = (bytes.is_ok() && text.is_empty()).then(Instant::now);
        let (parsed, broken) = match bytes.as_deref().map_err(Clone::clone).and_then(parse) {
            Ok(parsed) => {
                if !text.is_empty() {
                    self.save_last_good(at, text);
                }
                (parsed, None)
            }
            Err(error) => {
                let message = ckpt_api::text::escape(&error.message);
                tracing::warn!("{message}; earlier settings stay in force, and nothing is pruned");
                let last_good = parse(self.last_good(at)).or_else(|_| parse(&[]));
                (last_good.unwrap_or_default(), Some(error))
            }
        };
        self.inputs = Some((bytes, base.clone()));
        self.loaded = Arc::new(Loaded { config: parsed.config, broken, refused: parsed.refused });
        self.loaded.clone()
    }

    fn last_good(&mut self, at: &Location) -> &[u8] {
        self.last_good.get_or_insert_with(|| {
            config::read_file(&at.copy).unwrap_or_else(|error| {
                tracing::warn!("the last good settings are not known: {error}");
                Vec::new()
            })
        })
    }

    fn save_last_good(&mut self, at: &Location, good: &[u8]) {
        if self.last_good(at) == good {
            return;
        }
        self.last_good = Some(good.to_vec());
        if let Err(error) = replace_file(&at.copy, good).cannot("write", &at.copy) {
            tracing::warn!("the last good settings will not outlast a restart: {error}");
        }
    }
}

fn replace_file(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let dir = path.with_file_name("");
    std::fs::create_dir_all(&dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(&dir)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    std::fs::File::open(dir)?.sync_all()
}

impl Loaded {
    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        self.broken.clone().map(Problem::from).into_iter().chain(self.refused.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_good_version_outlasts_a_restart_and_an_editors_truncation() {
        let dir = tempfile::tempdir().unwrap();
        let (file, copy) = (dir.path().join("config.toml"), dir.path().join("state/copy.toml"));
        let at = Location { file, copy, source: Source::User };
        let mut running = ConfigFile::default();
        for text in ["capture.exclude = ['key']", "", "capture.exclude = ['ke"] {
            std::fs::write(&at.file, text).unwrap();
            running.load(&at, &Config::default());
        }
        for mut file in [running, ConfigFile::default()] {
            let loaded = file.load(&at, &Config::default());
            assert!(loaded.broken.is_some());
            assert_eq!(loaded.config.capture.exclude, ["key"]);
        }
    }
}
