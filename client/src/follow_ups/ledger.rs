//! The client's records of a repo's follow-ups: the table last shown, and everything that it sent.
//!
//! Each write to a tracker is recorded before it is sent. After a timeout or a crash, the next
//! attempt looks for it in the tracker instead of sending it again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use ckpt_api::{Code, Dirs, Error, Gap, IoContext, Result, WorkQuery};
use serde::{Deserialize, Serialize};

use super::tracker::{Destination, Ticket, WriteId};
use crate::{files, ui};

const MAX_RECORD_AGE: TimeDelta = TimeDelta::days(90);
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// A repo's records, locked so that only one process uses them at a time.
pub struct Ledger {
    file: PathBuf,
    pub records: Records,
    _lock: File,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Records {
    pub shown: Option<ShownTable>,
    /// Gaps that could not be offered or filed, because the tracker failed.
    pub kept: Vec<KeptGap>,
    /// For each ticket, the digests of the statements that progress comments have already made.
    #[serde(rename = "said")]
    pub posted: BTreeMap<String, BTreeSet<String>>,
    /// The writes that were attempted, by destination and marker.
    sent: BTreeMap<String, SentRecord>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ShownTable {
    pub table: String,
    pub query: WorkQuery,
    /// The numbers of the gaps that were offered for filing, which are those not shown as tracked.
    pub offered: Vec<u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KeptGap {
    pub gap: Gap,
    pub detected: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SentRecord {
    #[serde(rename = "sending")]
    pub write_id: WriteId,
    /// A request that got no reply may still take effect until this time.
    in_doubt_until: DateTime<Utc>,
    pub outcome: Option<Ticket>,
    /// Whether a note lists the ticket.
    pub is_noted: bool,
}

impl Ledger {
    pub fn open(dirs: &Dirs, repo: &str) -> Result<Self> {
        let dir = dirs.state.join("follow-ups");
        ckpt_api::create_private_dir(&dir)?;
        let file = dir.join(format!("{repo}.json"));
        let lock_file = dir.join(format!("{repo}.lock"));
        let lock = File::create(&lock_file).cannot("create", &lock_file)?;
        lock.lock().cannot("lock", &lock_file)?;
        let mut records: Records = match std::fs::read(&file) {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Records::default(),
            bytes => serde_json::from_slice(&bytes.cannot("read", &file)?).map_err(|cause| {
                let message = format!("{} is damaged: {cause}", file.display());
                let hint =
                    "Delete it. Open tickets are still recognised by the marker in their text.";
                Error::new(Code::Damaged, message, hint)
            })?,
        };
        records.sent.retain(|_, sent| Utc::now() - sent.write_id.first_tried < MAX_RECORD_AGE);
        Ok(Self { file, records, _lock: lock })
    }

    pub fn save(&self) -> Result<()> {
        let json = serde_json::to_vec(&self.records).cannot("write", &self.file)?;
        files::replace(&self.file, &json, 0o600).cannot("write", &self.file)?;
        // The rename must reach the disk too, before the request that it records is sent.
        let dir = File::open(self.file.with_file_name(""));
        dir.and_then(|dir| dir.sync_all()).cannot("write", &self.file)
    }

    pub fn sent(&mut self, to: &Destination, marker: &str) -> Option<&mut SentRecord> {
        self.records.sent.get_mut(&key(to, marker))
    }

    pub fn keep(&mut self, kept: KeptGap) {
        if self.records.kept.iter().all(|other| other.gap.key != kept.gap.key) {
            self.records.kept.push(kept);
        }
    }

    pub fn forget(&mut self, to: &Destination, marker: &str) {
        self.records.sent.remove(&key(to, marker));
    }

    /// Calls `send`, unless an earlier attempt with this marker succeeded. `find` looks for such an
    /// attempt in the tracker. Also returns whether `send` was called.
    pub fn send_once(
        &mut self,
        to: &Destination,
        marker: &str,
        find: impl Fn(&WriteId) -> Result<Option<Ticket>>,
        send: impl FnOnce(&WriteId) -> Result<Ticket>,
    ) -> Result<(Ticket, bool)> {
        let key = key(to, marker);
        let timeout = to.settings.timeout;
        let mut sent = match self.records.sent.get(&key).cloned() {
            Some(SentRecord { outcome: Some(ticket), .. }) => return Ok((ticket, false)),
            Some(earlier) => {
                SentRecord { outcome: wait_for_earlier_write(&earlier, timeout, find)?, ..earlier }
            }
            None => {
                let uuid = uuid::Uuid::new_v4().to_string();
                let now = Utc::now();
                let write_id = WriteId { marker: marker.into(), uuid, first_tried: now };
                SentRecord { write_id, in_doubt_until: now, outcome: None, is_noted: false }
            }
        };
        let mut record = |sent: &SentRecord| {
            self.records.sent.insert(key.clone(), sent.clone());
            self.save()
        };
        if let Some(ticket) = &sent.outcome {
            record(&sent)?;
            return Ok((ticket.clone(), false));
        }
        sent.in_doubt_until = Utc::now() + 2 * timeout;
        record(&sent)?;
        let outcome = send(&sent.write_id);
        let is_in_doubt = outcome.as_ref().is_err_and(|error| error.code == Code::Timeout);
        sent.in_doubt_until = Utc::now() + if is_in_doubt { timeout } else { Duration::ZERO };
        sent.outcome = outcome.clone().ok();
        record(&sent)?;
        Ok((outcome?, true))
    }
}

/// A short hash of a value.
pub fn digest(value: &impl Serialize) -> String {
    blake3::hash(&serde_json::to_vec(value).unwrap_or_default()).to_hex()[..16].into()
}

fn key(to: &Destination, marker: &str) -> String {
    format!("{} {} {marker}", to.url, to.project)
}

/// Polls the tracker until it finds an earlier write, or that write can no longer take effect.
fn wait_for_earlier_write(
    earlier: &SentRecord,
    timeout: Duration,
    find: impl Fn(&WriteId) -> Result<Option<Ticket>>,
) -> Result<Option<Ticket>> {
    // The wait is limited in case the clock has been set back.
    let until = earlier.in_doubt_until.min(Utc::now() + 2 * timeout);
    let mut has_warned = false;
    loop {
        let left = (until - Utc::now()).to_std();
        let left = match (find(&earlier.write_id)?, left) {
            (None, Ok(left)) => left,
            (found, _) => return Ok(found),
        };
        if !has_warned {
            has_warned = true;
            let seconds = left.as_secs() + 1;
            ui::warn(&format!(
                "an earlier try got no reply; waiting up to {seconds} s to see whether it went through"
            ));
        }
        std::thread::sleep(left.min(POLL_INTERVAL));
    }
}
