//! Follows a configuration file as it changes.

use std::path::Path;
use std::sync::Arc;

use ckpt_api::config::{self, Config, Source};
use ckpt_api::{Error, Problem};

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
    seen: Option<(Result<Vec<u8>, Error>, Config)>,
    last_good: Vec<u8>,
    loaded: Arc<Loaded>,
}

impl ConfigFile {
    /// Reads the file, which takes microseconds, and parses it if it or `base` has changed.
    pub fn load(&mut self, path: &Path, base: &Config, source: Source) -> Arc<Loaded> {
        let bytes = config::read_file(path);
        if self.seen.as_ref().is_some_and(|seen| seen.0 == bytes && seen.1 == *base) {
            return self.loaded.clone();
        }
        let parse = |bytes: &[u8]| config::parse(base, bytes, path, source);
        let (parsed, broken) = match bytes.clone().and_then(|bytes| Ok((parse(&bytes)?, bytes))) {
            Ok((parsed, bytes)) => {
                self.last_good = bytes;
                (parsed, None)
            }
            Err(error) => {
                tracing::warn!(
                    "{}; earlier settings stay in force, and nothing is pruned",
                    ckpt_api::text::escape(&error.message)
                );
                (parse(&self.last_good).unwrap_or_default(), Some(error))
            }
        };
        self.seen = Some((bytes, base.clone()));
        self.loaded = Arc::new(Loaded { config: parsed.config, broken, refused: parsed.refused });
        self.loaded.clone()
    }
}

impl Loaded {
    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        self.broken.clone().map(Problem::from).into_iter().chain(self.refused.clone())
    }
}
