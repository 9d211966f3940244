//! An encrypted copy of the store, in a directory or a bucket. `docs/mirror.md` has its format.
//!
//! The daemon says what to copy, and checks what comes back. This folder encrypts and transfers it.

pub mod check;
mod crypto;
mod index;
pub mod join;
mod layout;
pub mod local;
mod packs;
mod progress;
pub mod projects;
pub mod pull;
pub mod push;
pub mod read_index;
mod storage;

use ckpt_api::{Code, Error, Result};
use crypto::Key;
use local::{Local, Membership};
use storage::Storage;

use crate::context::Context;

/// A mirror that this machine has joined.
pub struct Mirror {
    storage: Box<dyn Storage>,
    key: Key,
    local: Local,
    pub membership: Membership,
}

impl Mirror {
    /// It does not reach the storage yet.
    pub fn open(context: &Context) -> Result<Self> {
        let local = Local::new(&context.dirs);
        let Some(membership) = local.membership()? else {
            let hint = "Run `ckptctl mirror init URL` to create one, or to join one.";
            return Err(Error::new(Code::Mirror, "this machine has no mirror", hint));
        };
        let settings = context.user_config().mirror;
        let storage = storage::open(&membership.url, &settings, &membership.bucket)?;
        Ok(Self { storage, key: Key::parse(&membership.key)?, local, membership })
    }
}

fn random_hex(bytes: usize) -> String {
    // Some bits of a UUID are not random.
    format!("{:.1$}", ckpt_api::mirror::Hash::of(uuid::Uuid::new_v4().as_bytes()), bytes * 2)
}
