//! What the client remembers of a repo's follow-ups: the table last shown, and all that it sent.
//!
//! A write is recorded before it is made, so that after a time-out or a crash it is looked for
//! instead of being made again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use ckpt_api::{Code, Dirs, Error, Gap, IoContext, Result, WorkQuery};
use serde::{Deserialize, Serialize};

use crate::follow_ups::tracker::{Destination, Sending, Ticket};
use crate::ui;

const REMEMBERED: TimeDelta = TimeDelta::days(90);
const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Only one process has a repo's ledger at a time.
pub struct Ledger {
    file: PathBuf,
    pub book: Book,
    _lock: File,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Book {
    pub shown: Option<Shown>,
    /// Gaps that could not be filed, or not even offered, since the tracker failed.
    pub kept: Vec<Kept>,
    /// By ticket, digests of what progress comments have said.
    pub said: BTreeMap<String, BTreeSet<String>>,
    /// By destination and marker.
    sent: BTreeMap<String, Sent>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Shown {
    pub table: String,
    pub query: WorkQuery,
    /// The numbers that were not shown as tracked.
    pub offered: Vec<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Kept {
    pub gap: Gap,
    pub detected: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sent {
    pub sending: Sending,
    /// Until when a request that got no reply may still take effect.
    in_doubt_until: DateTime<Utc>,
    pub outcome: Option<Ticket>,
    /// Whether a note lists the ticket.
    pub is_noted: bool,
}

impl Ledger {
    pub fn open(dirs: &Dirs, repo: &str) -> Result<Self> {
        let dir = dirs.state.join("follow-ups");
        ckpt_api::create_private_dir(&dir)?;
        let (file, lock_file) =
            (dir.join(format!("{repo}.json")), dir.join(format!("{repo}.lock")));
        let lock = File::create(&lock_file).cannot("create", &lock_file)?;
        lock.lock().cannot("lock", &lock_file)?;
        let mut book: Book = match std::fs::read(&file) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Book::default(),
            bytes => serde_json::from_slice(&bytes.cannot("read", &file)?).map_err(|cause| {
                let message = format!("{} is damaged: {cause}", file.display());
                Error::new(
                    Code::Damaged,
                    message,
                    "Delete it. Open tickets are still known by the marker in their text.",
                )
            })?,
        };
        book.sent.retain(|_, sent| Utc::now() - sent.sending.first_tried < REMEMBERED);
        Ok(Self { file, book, _lock: lock })
    }

    pub fn save(&self) -> Result<()> {
        let draft = self.file.with_extension("draft");
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&self.book)?)?;
            file.sync_all()?;
            std::fs::rename(&draft, &self.file)?;
            File::open(self.file.with_file_name(""))?.sync_all()
        };
        write().cannot("write", &self.file)
    }

    pub fn sent(&mut self, to: &Destination, marker: &str) -> Option<&mut Sent> {
        self.book.sent.get_mut(&key(to, marker))
    }

    pub fn keep(&mut self, kept: Kept) {
        if self.book.kept.iter().all(|other| other.gap.key != kept.gap.key) {
            self.book.kept.push(kept);
        }
    }

    pub fn forget(&mut self, to: &Destination, marker: &str) {
        self.book.sent.remove(&key(to, marker));
    }

    /// Sends something unless an earlier try got through. Also says whether it was sent now.
    pub fn once(
        &mut self,
        to: &Destination,
        marker: &str,
        find: impl Fn(&Sending) -> Result<Option<Ticket>>,
        send: impl FnOnce(&Sending) -> Result<Ticket>,
    ) -> Result<(Ticket, bool)> {
        let (key, timeout) = (key(to, marker), to.settings.timeout);
        let mut sent = match self.book.sent.get(&key).cloned() {
            Some(Sent { outcome: Some(ticket), .. }) => return Ok((ticket, false)),
            Some(earlier) => Sent { outcome: look_for(&earlier, timeout, find)?, ..earlier },
            None => {
                let (uuid, now) = (uuid::Uuid::new_v4().to_string(), Utc::now());
                let sending = Sending { marker: marker.into(), uuid, first_tried: now };
                Sent { sending, in_doubt_until: now, outcome: None, is_noted: false }
            }
        };
        let mut record = |sent: &Sent| {
            self.book.sent.insert(key.clone(), sent.clone());
            self.save()
        };
        if let Some(ticket) = &sent.outcome {
            return record(&sent).map(|()| (ticket.clone(), false));
        }
        sent.in_doubt_until = Utc::now() + 2 * timeout;
        record(&sent)?;
        let outcome = send(&sent.sending);
        let is_in_doubt = outcome.as_ref().is_err_and(|error| error.code == Code::Timeout);
        sent.in_doubt_until = Utc::now() + if is_in_doubt { timeout } else { Duration::ZERO };
        sent.outcome = outcome.clone().ok();
        record(&sent)?;
        Ok((outcome?, true))
    }
}

fn key(to: &Destination, marker: &str) -> String {
    format!("{} {} {marker}", to.url, to.project)
}

fn look_for(
    earlier: &Sent,
    timeout: Duration,
    find: impl Fn(&Sending) -> Result<Option<Ticket>>,
) -> Result<Option<Ticket>> {
    // Bounded, in case the clock has been put back.
    let (until, mut has_warned) = (earlier.in_doubt_until.min(Utc::now() + 2 * timeout), false);
    loop {
        let left = (until - Utc::now()).to_std();
        let left = match (find(&earlier.sending)?, left) {
            (None, Ok(left)) => left,
            (found, _) => return Ok(found),
        };
        if !std::mem::replace(&mut has_warned, true) {
            ui::warn(&format!(
                "an earlier try got no reply; waiting up to {} s to see whether it went through",
                left.as_secs() + 1
            ));
        }
        std::thread::sleep(left.min(LOOK_EVERY));
    }
}
