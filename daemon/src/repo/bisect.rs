//! Puts one state after another in place for a bisect, and holds on to the range meanwhile.

use std::path::PathBuf;
use std::sync::Arc;

use ckpt_api::{BisectEnded, Code, Consent, Error, Holder, Kind, Result, is_alive};

use super::restore_into::require_empty;
use super::{Aim, Depth, Label, Repo, Work};
use crate::daemon::Daemon;
use crate::history::bisect::written_during_bisect;
use crate::janitor;
use crate::model::{CheckpointId, Order, Record, RelPath};
use crate::reports::is_byproduct;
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
    /// The work tree, with the checkpoint of what it goes back to.
    InPlace(Box<Record>),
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

    /// Lets go of the range, and puts the work tree back if that bisect has it.
    pub fn end_bisect(self: &Arc<Self>, daemon: &Arc<Daemon>, pid: u32) -> Result<BisectEnded> {
        let _history = self.lock_history(daemon)?;
        let mut work = self.work(daemon)?;
        let was_under_way = self.bisects.lock().contains_key(&pid);
        let written = work.start_of(pid).and_then(|start| {
            start.map_or(Ok(Vec::new()), |start| {
                let from = self.bisects.lock().get(&pid).map_or(start.order, |lease| lease.from);
                work.put_back(&start).and_then(|()| work.tidy_up(&start, from))
            })
        });
        self.bisects.lock().remove(&pid);
        self.health.lock().restore_interrupted =
            daemon.store.unfinished_restore(&self.id)?.is_some();
        let written = written.map_err(|error| Error {
            hint: format!(
                "{} Nothing is lost: `ckptctl undo` returns to the state before the bisect.",
                error.hint
            ),
            ..error.within("the work tree could not be put back")
        })?;
        Ok(BisectEnded { was_under_way, written })
    }

    pub(super) fn is_bisecting_in_place(&self) -> bool {
        self.bisector().is_some()
    }
}

fn refusal(cause: impl Into<String>, hint: &str) -> Error {
    Error::new(Code::Bisect, cause, hint)
}

impl Work<'_> {
    /// Returns the first checkpoint of each state from `good` to `bad`. Hold the lock on history.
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
            None => Site::InPlace(Box::new(now)),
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
                let target = self.daemon.store.reload(target)?;
                scratch.update(&self.daemon.store, &self.repo.progress, target.snapshot.tree)?;
                self.repo.bisects.lock().insert(pid, Lease { from, site: Site::Scratch(scratch) });
                Ok(())
            }
        }
    }

    /// Where the work tree has to go back to, if that bisect had it; also after a crash of the daemon.
    fn start_of(&self, pid: u32) -> Result<Option<Record>> {
        let store = &self.daemon.store;
        if self.repo.is_bisecting_in_place() {
            let site = self.repo.bisects.lock().get(&pid).map(|lease| lease.site.clone());
            return Ok(if let Some(Site::InPlace(start)) = site { Some(*start) } else { None });
        }
        let journal = store.unfinished_restore(&self.repo.id)?.filter(|journal| journal.is_detour);
        let Some(safety) =
            journal.and_then(|journal| store.checkpoint(journal.safety.first()?).ok()?)
        else {
            return Ok(None);
        };
        let start =
            store.timeline(&self.repo.id, Some(safety.order)).next().transpose()?.unwrap_or(safety);
        // The crash took the start of the range with it.
        let from = store.oldest(&self.repo.id)?.map_or(start.order, |oldest| oldest.order);
        self.repo
            .bisects
            .lock()
            .insert(pid, Lease { from, site: Site::InPlace(Box::new(start.clone())) });
        Ok(Some(start))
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

    /// Deletes the checkpoints that the steps made, but for those with something that the tests or the user wrote.
    fn tidy_up(&mut self, start: &Record, from: Order) -> Result<Vec<Holder>> {
        let store = &self.daemon.store;
        let _hold = store.hold();
        let history = store.checkpoints(Filter::repo(&self.repo.id), u32::MAX)?;
        let (later, earlier) =
            history.split_at(history.partition_point(|one| one.order > start.order));
        let detours: Vec<&Record> = later.iter().filter(|record| record.is_detour()).collect();
        let states = earlier.iter().filter(|record| record.order >= from && !record.is_detour());
        let markers = &self.state.sight.policy.markers;
        let mut written = written_during_bisect(store, start, &detours, states)?;
        written.retain(|(path, _)| !is_byproduct(markers, path));

        let mut idle = Vec::new();
        for record in &detours {
            if !record.pinned && written.iter().all(|(_, holder)| *holder != record.id) {
                idle.push(record.id.clone());
            }
        }
        // The newest checkpoint has to be of the files as they are.
        let is_needed_as_newest = |newest: &&Record| {
            idle.len() < later.len() || newest.snapshot.tree != start.snapshot.tree
        };
        if let Some(newest) = later.first().filter(is_needed_as_newest) {
            idle.retain(|id| *id != newest.id);
        }
        janitor::delete(self.daemon, history.iter(), &idle)?;

        written.dedup_by(|older, newer| older.0 == newer.0);
        let holder = |(path, id): (RelPath, CheckpointId)| Holder {
            repo: self.repo.to_wire(),
            checkpoint: id.0,
            path: path.to_wire(),
        };
        Ok(written.into_iter().map(holder).collect())
    }
}
