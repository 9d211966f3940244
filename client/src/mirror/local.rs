//! What this machine keeps about its mirror, in a directory beside the store.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use ckpt_api::config::read_file;
use ckpt_api::{Code, Dirs, Error, IoContext, Problem, Result, create_private_dir, text};
use serde::{Deserialize, Serialize};

use super::storage::BucketAccess;
use crate::{files, ui};

const MEMBERSHIP: &str = "mirror.json";
const LAST_PUSH: &str = "last-push.json";
const DAMAGED: &str = "damaged.json";

#[derive(Serialize, Deserialize)]
pub struct Membership {
    pub url: String,
    pub(super) key: String,
    /// The mirror's `key.age`, in hexadecimal, so that a damaged one can be replaced.
    pub(super) wrapped_key: String,
    /// What `init` used. A push on a timer has no environment to take it from.
    #[serde(default)]
    pub(super) bucket: BucketAccess,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LastPush {
    /// When a push last succeeded, whether or not it had anything to send.
    pub last_push: Option<DateTime<Utc>>,
    /// The number of the newest index after that push.
    pub(super) index: u64,
    /// Why the last attempt failed, if it did.
    pub failure: Option<Problem>,
}

pub struct Local {
    dir: PathBuf,
}

impl Local {
    pub fn new(dirs: &Dirs) -> Self {
        Self { dir: dirs.mirror() }
    }

    pub fn membership(&self) -> Result<Option<Membership>> {
        let file = self.dir.join(MEMBERSHIP);
        if !file.exists() {
            return Ok(None);
        }
        // Serde's own message could quote the key.
        serde_json::from_str(&text::decode(&read_file(&file)?)).map_err(|_| {
            let message = format!("{} is damaged", file.display());
            Error::new(Code::Mirror, message, "Run `ckptctl mirror init URL` again.")
        })
    }

    pub(super) fn set_membership(&self, membership: &Membership) -> Result<()> {
        self.write(MEMBERSHIP, membership)
    }

    pub fn last_push(&self) -> LastPush {
        serde_json::from_value(files::read_json(&self.dir.join(LAST_PUSH))).unwrap_or_default()
    }

    pub(super) fn set_last_push(&self, last: &LastPush) -> Result<()> {
        self.write(LAST_PUSH, last)
    }

    /// The paths of this machine's files that `check` found damaged. The next push replaces them.
    pub(super) fn damaged(&self) -> BTreeSet<String> {
        serde_json::from_value(files::read_json(&self.dir.join(DAMAGED))).unwrap_or_default()
    }

    pub(super) fn set_damaged(&self, paths: &BTreeSet<String>) -> Result<()> {
        self.write(DAMAGED, paths)
    }

    /// Where copies of a machine's index files are kept, still encrypted.
    pub(super) fn cache(&self, machine: &str) -> PathBuf {
        self.dir.join("cache").join(machine)
    }

    /// Waits until no other command of this machine is using the mirror.
    pub(super) fn lock(&self) -> Result<File> {
        create_private_dir(&self.dir)?;
        let path = self.dir.with_extension("lock");
        let file = File::options().append(true).create(true).open(&path).cannot("open", &path)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            ui::warn("waiting for another `ckptctl mirror` command to end");
        }
        file.lock().cannot("lock", &path)?;
        Ok(file)
    }

    /// Forgets the mirror and its key.
    pub fn remove(&self) -> Result<()> {
        let _lock = self.lock()?;
        fs::remove_dir_all(&self.dir).cannot("remove", &self.dir)
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        create_private_dir(&self.dir)?;
        let file = self.dir.join(name);
        let json = serde_json::to_vec_pretty(value).map_err(Error::internal)?;
        files::replace(&file, &json, 0o600).cannot("write", &file)
    }
}
