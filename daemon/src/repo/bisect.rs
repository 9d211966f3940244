//! Puts one state after another in place for a bisect, and holds on to the range meanwhile.

use std::collections::HashSet;
use std::path::PathBuf;

use ckpt_api::{Code, Consent, Error, Kind, Result, is_alive};

use super::restore_into::require_empty;
use super::{Aim, Depth, Label, Repo, Work};
use crate::model::{CheckpointId, ObjectId, Order, Record};
use crate::restore::scratch::Scratch;
use crate::store::Filter;

#[derive(Clone)]
pub(super) struct Lease {
    from: Order,
    site: Site,
}

#[derive(Clone)]
enum Site {
    Scratch(Scratch),
    /// The work tree, with the checkpoint of what it goes back to, and the trees that it may be given.
    InPlace(Box<Record>, HashSet<ObjectId>),
}

impl Repo {
    pub fn bisecting_from(&self) -> Option<Order> {
        let is_held = |(pid, lease): &(&u32, &Lease)| {
            is_alive(**pid) || matches!(lease.site, Site::InPlace(..))
        };
        self.bisects.lock().iter().filter(is_held).map(|(_, lease)| lease.from).min()
    }

    /// The process of the bisect that has the work tree.
    pub(super) fn bisector(&self) -> Option<u32> {
        self.bisects
            .lock()
            .iter()
            .find(|(_, lease)| matches!(lease.site, Site::InPlace(..)))
            .map(|(pid, _)| *pid)
    }

    pub(super) fn is_bisecting_in_place(&self) -> bool {
        self.bisector().is_some()
    }
}

fn refusal(cause: impl Into<String>, hint: &str) -> Error {
    Error::new(Code::Bisect, cause, hint)
}

impl Work<'_> {
    /// Returns the first checkpoint of each state from `good` to `bad`. Hold the janitor's lock on history.
    pub fn start_bisect(
        &mut self,
        pid: u32,
        good: Option<Record>,
        bad: Option<Record>,
        scratch: Option<PathBuf>,
    ) -> Result<Vec<Record>> {
        let (store, id) = (&self.daemon.store, &self.repo.id);
        if self.repo.is_bisecting_in_place()
            || (scratch.is_none() && store.unfinished_restore(id)?.is_some())
        {
            let hint = "Wait for it. If it was interrupted, run `ckptctl undo`.";
            return Err(refusal("a bisect or a restore is using this work tree", hint));
        }
        let now = self.checkpoint(Label::new(Kind::Auto, "run"), Depth::Walk)?.record;
        let bad = bad.unwrap_or_else(|| now.clone());
        let green = |kind| {
            store.newest(Filter {
                kind: Some(kind),
                before: Some(bad.order.next()),
                ..Filter::repo(id)
            })
        };
        let last_green = green(Kind::TestsPassing)?
            .into_iter()
            .chain(green(Kind::Verified)?)
            .max_by_key(|record| record.order);
        let good = good.or(last_green).ok_or_else(|| {
            refusal("no checkpoint is known to be good", "Name one with `--good REF`. `ckptctl run -- COMMAND` labels one when the tests pass.")
        })?;
        let earlier = store
            .timeline(id, Some(bad.order))
            .take_while(|record| !record.as_ref().is_ok_and(|record| record.order <= good.order));
        let mut states: Vec<Record> =
            std::iter::once(Ok(bad.clone())).chain(earlier).collect::<Result<_>>()?;
        states.push(good.clone());
        states.reverse();
        states.dedup_by_key(|record| record.snapshot.tree);
        if good.order > bad.order || good.snapshot.tree == bad.snapshot.tree {
            let cause = format!(
                "the good checkpoint {} is newer than the bad state, or has the same files",
                good.short_id()
            );
            return Err(refusal(cause, "Name an earlier one with `--good REF`."));
        }
        let site = match scratch {
            Some(dir) => require_empty(&dir).map(|()| Site::Scratch(Scratch::new(dir)))?,
            None => {
                let trees =
                    states.iter().chain([&now]).map(|record| record.snapshot.tree).collect();
                Site::InPlace(Box::new(now), trees)
            }
        };
        let mut leases = self.repo.bisects.lock();
        leases.retain(|&pid, _| is_alive(pid));
        leases.insert(pid, Lease { from: good.order, site });
        self.repo.rouse();
        Ok(states)
    }

    pub fn bisect_step(&mut self, pid: u32, target: &Record) -> Result<()> {
        let lease = self.repo.bisects.lock().get(&pid).cloned();
        match lease.ok_or_else(|| {
            refusal("the daemon has restarted since this bisect began", "Run it again.")
        })? {
            Lease { site: Site::InPlace(..), .. } => {
                self.restore(target, Aim::Detour, &Consent::default()).map(drop)
            }
            Lease { site: Site::Scratch(mut scratch), from } => {
                let _hold = self.daemon.store.hold();
                scratch.update(&self.daemon.store, &self.repo.progress, target.snapshot.tree)?;
                self.repo.bisects.lock().insert(pid, Lease { from, site: Site::Scratch(scratch) });
                Ok(())
            }
        }
    }

    /// Puts the work tree back, if that bisect has it. Returns the checkpoints that its steps made:
    /// those that hold nothing new, and then the others.
    pub fn end_bisect(&mut self, pid: u32) -> Result<(Vec<CheckpointId>, Vec<CheckpointId>)> {
        let lease = self.repo.bisects.lock().get(&pid).cloned();
        let outcome = match lease.map(|lease| lease.site) {
            Some(Site::InPlace(start, trees)) => {
                self.put_back(&start).and_then(|()| self.detours_since(&start, &trees))
            }
            _ => Ok(Default::default()),
        };
        self.repo.bisects.lock().remove(&pid);
        self.repo.health.lock().restore_interrupted =
            self.daemon.store.unfinished_restore(&self.repo.id)?.is_some();
        outcome.map_err(|error| Error {
            hint: format!(
                "{} Nothing is lost: `ckptctl undo` returns to the state before the bisect.",
                error.hint
            ),
            ..error.within("the work tree could not be put back")
        })
    }

    pub(super) fn abandon_bisect(&mut self) -> Result<()> {
        self.repo.bisector().map_or(Ok(()), |pid| self.end_bisect(pid).map(drop))
    }

    fn put_back(&mut self, start: &Record) -> Result<()> {
        // The journal also knows the ignored files that were in the way. The checkpoint covers what the tests wrote.
        if let Some(journal) = self.daemon.store.unfinished_restore(&self.repo.id)? {
            self.restore(start, Aim::Return(&journal), &Consent::default())?;
        }
        self.restore(start, Aim::Detour, &Consent::default())?;
        if let Some(live) = &self.state.sight.live.clone() {
            self.state.desk.overlook(live);
        }
        self.daemon.store.abandon_restore(&self.repo.id)
    }

    fn detours_since(
        &self,
        start: &Record,
        known: &HashSet<ObjectId>,
    ) -> Result<(Vec<CheckpointId>, Vec<CheckpointId>)> {
        let all = self.daemon.store.checkpoints(Filter::repo(&self.repo.id), u32::MAX)?;
        let detours =
            all.into_iter().filter(|record| record.order > start.order && record.is_detour());
        // A safety checkpoint has whatever the tests or the user wrote before the next step replaced it.
        let mut seen = known.clone();
        let is_novel = |record: &Record| {
            record.pinned
                || (record.kind == Kind::PreRestoreSafety && seen.insert(record.snapshot.tree))
        };
        let (novel, idle): (Vec<Record>, Vec<Record>) = detours.partition(is_novel);
        let ids = |records: Vec<Record>| records.into_iter().map(|record| record.id).collect();
        Ok((ids(idle), ids(novel)))
    }
}
