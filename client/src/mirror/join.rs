//! Creates or joins a mirror, and makes sure later that it is still the same one.

use std::path::Path;

use ckpt_api::{Code, Error, IoContext, Result, endpoints, text};

use super::Mirror;
use super::crypto::{Key, UnwrapError};
use super::layout::{FORMAT_FILE, KEY_FILE, MACHINES};
use super::local::{LastPush, Local, Membership};
use super::storage::{self, BucketAccess, Location, Storage};
use crate::context::Context;

const FORMAT_NAME: &str = "ckpt mirror";
const FORMAT_VERSION: u32 = 1;

pub struct Joined {
    pub url: String,
    pub is_new: bool,
    /// The directory, if the mirror is in one.
    pub dir: Option<std::path::PathBuf>,
    /// For a bucket, whether its keys are kept on this machine.
    pub keeps_keys: Option<bool>,
}

/// `passphrase` is told whether the mirror is new.
pub fn join(
    context: &Context,
    url: &str,
    passphrase: impl FnOnce(bool) -> Result<String>,
) -> Result<Joined> {
    let location = Location::parse(url)?;
    let url = location.url();
    let local = Local::new(&context.dirs);
    let earlier = local.membership().ok().flatten().filter(|earlier| earlier.url == url);
    let settings = context.user_config().mirror;
    let mut bucket = BucketAccess::default();
    let dir = match location {
        Location::Directory(dir) => Some(dir),
        Location::Bucket { .. } => {
            bucket = BucketAccess::in_force(
                &settings,
                earlier.as_ref().map_or(&bucket, |it| &it.bucket),
            );
            None
        }
    };
    dir.as_deref().map(|dir| refuse_watched_dir(context, dir)).transpose()?;
    let storage = storage::open(&url, &settings, &bucket)?;

    let format = storage.read(FORMAT_FILE)?;
    format.as_deref().map(|format| mirror_id(format, &url)).transpose()?;
    let is_new = storage.read(KEY_FILE)?.is_none();
    if is_new && !storage.list(MACHINES)?.is_empty() {
        return Err(key_is_lost(&url, "is missing"));
    }
    let passphrase = passphrase(is_new)?;
    if is_new {
        dir.iter().try_for_each(|dir| std::fs::create_dir_all(dir).cannot("create", dir))?;
        storage.create(KEY_FILE, &Key::generate().wrap(&passphrase)?)?;
    }
    // It is read back even so, since another machine may have created the mirror at the same time.
    let wrapped = storage.read(KEY_FILE)?.ok_or_else(|| key_is_lost(&url, "is missing"))?;
    let key = Key::unwrap(&wrapped, &passphrase).map_err(|cause| match cause {
        UnwrapError::WrongPassphrase => {
            let hint =
                "Give the one that the mirror was created with. It cannot be recovered or reset.";
            Error::new(Code::Mirror, format!("the passphrase is wrong for {url}"), hint)
        }
        UnwrapError::Damaged => key_is_lost(&url, "is damaged"),
    })?;
    if format.as_deref() != Some(format_text(&key).as_bytes()) {
        storage.write(FORMAT_FILE, format_text(&key).as_bytes())?;
    }

    let _lock = local.lock()?;
    if earlier.is_none_or(|earlier| earlier.key != key.to_text()) {
        local.set_last_push(&LastPush::default())?;
    }
    let bucket = bucket.to_remember();
    let keeps_keys = dir.is_none().then(|| bucket.has_keys());
    let wrapped_key = hex::encode(wrapped);
    local.set_membership(&Membership {
        url: url.clone(),
        key: key.to_text(),
        wrapped_key,
        bucket,
    })?;
    Ok(Joined { url, is_new, dir, keeps_keys })
}

/// Each push would be saved in a checkpoint, which the next push would send.
fn refuse_watched_dir(context: &Context, dir: &Path) -> Result<()> {
    let why = context.send(endpoints::WHY, &ckpt_api::Place::at(&dir.join(KEY_FILE)));
    let Some(repo) = why.ok().filter(|why| why.protected).and_then(|why| why.repo) else {
        return Ok(());
    };
    let message = format!("{} is inside the watched repo {}", dir.display(), repo.root);
    Err(Error::new(
        Code::Mirror,
        message,
        "Choose a directory on another disk, or in a synced folder.",
    ))
}

fn key_is_lost(url: &str, how: &str) -> Error {
    let hint = "If the folder is still being synced, wait. Otherwise run `ckptctl mirror push` on a machine that has joined, which puts the file back.";
    Error::new(Code::Mirror, format!("{url}/{KEY_FILE} {how}"), hint)
}

fn format_text(key: &Key) -> String {
    format!("{FORMAT_NAME} {FORMAT_VERSION}\n{}\n", key.id())
}

/// None if the file is damaged. It fails for a format that is newer than this release.
fn mirror_id(format: &[u8], url: &str) -> Result<Option<String>> {
    let format = text::decode(format);
    let mut lines = format.lines().map(str::trim);
    let version =
        lines.next().and_then(|line| line.strip_prefix(FORMAT_NAME)?.trim().parse::<u32>().ok());
    if let Some(version) = version.filter(|&version| version > FORMAT_VERSION) {
        let message =
            format!("{url} has format {version}, which is newer than this release of ckpt");
        return Err(Error::new(Code::Mirror, message, "Upgrade ckpt on this machine."));
    }
    Ok(version.and(lines.next()).filter(|id| id.len() == 16).map(String::from))
}

impl Mirror {
    /// Fails unless the storage still has the mirror that was joined. Returns those of its two top
    /// files that are missing or damaged, each with what it should hold.
    pub(super) fn verify_identity(&self) -> Result<Vec<(&'static str, Vec<u8>)>> {
        let url = &self.membership.url;
        let storage: &dyn Storage = &*self.storage;
        let (format, wrapped) = (storage.read(FORMAT_FILE)?, storage.read(KEY_FILE)?);
        let id = format.as_deref().map(|format| mirror_id(format, url)).transpose()?.flatten();
        let own_wrapped = hex::decode(&self.membership.wrapped_key).unwrap_or_default();
        let has_our_id = id == Some(self.key.id());
        let has_our_key = wrapped.as_ref() == Some(&own_wrapped);
        if !has_our_id && !has_our_key {
            return Err(if format.is_none() && wrapped.is_none() {
                let hint = format!(
                    "If it is on a disk or a share, mount that. If it was deleted, `ckptctl mirror init {}` starts a new one.",
                    text::shell_word(url)
                );
                Error::new(Code::Mirror, format!("there is no mirror at {url} now"), hint)
            } else {
                let hint = format!("Join it with `ckptctl mirror init {}`.", text::shell_word(url));
                Error::new(
                    Code::Mirror,
                    format!("the mirror at {url} has another key than this machine"),
                    hint,
                )
            });
        }
        let mut damaged = Vec::new();
        damaged.extend((!has_our_id).then(|| (FORMAT_FILE, format_text(&self.key).into_bytes())));
        damaged
            .extend((!has_our_key && !own_wrapped.is_empty()).then_some((KEY_FILE, own_wrapped)));
        Ok(damaged)
    }
}
