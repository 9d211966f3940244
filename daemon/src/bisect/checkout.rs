//! Puts one state after another in place for a bisect, and holds on to the range meanwhile.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use ckpt_api::{BisectEnded, Code, Consent, Holder, Kind, RestorePlan, Skipped, is_alive, text};
use ckpt_core::history::Label;
use ckpt_core::model::diff::Change;
use ckpt_core::model::{Order, Origin, Record, RelPath};
use ckpt_core::restore::scratch::Scratch;
use ckpt_core::store::{Filter, GcGuard, HistoryLock};
use ckpt_core::working_copy::Depth;

use super::written::{Written, written_during_bisect};
use crate::error::{Error, Result};
use crate::maintenance::janitor;
use crate::repos::{Daemon, LockedRepo, Repo};
use crate::restore::Aim;
use crate::restore::into::require_empty;

#[derive(Clone)]
pub struct Lease {
    from: Order,
    site: Site,
    /// Whether an agent's tool call was open at any of its checkpoints.
    met_tool_call: bool,
    /// Where the work tree was not quite the state that was asked for.
    warnings: BTreeSet<String>,
}

impl Lease {
    fn new(from: Order, site: Site) -> Self {
        Self { from, site, met_tool_call: false, warnings: BTreeSet::new() }
    }
}

#[derive(Clone)]
enum Site {
    Scratch(Scratch),
    /// The work tree, with the checkpoint of what it goes back to.
    InPlace(Box<Record>),
}

/// Marks the checkpoints that are made while a bisect has an older state in the work tree.
pub fn relabel(repo: &LockedRepo<'_>, label: Label) -> Label {
    if !repo.repo.is_bisecting_in_place()
        || !matches!(label.kind, Kind::Auto | Kind::PreRestoreSafety)
    {
        return label;
    }
    if crate::sessions::has_open_tool_call(repo) {
        repo.repo.note_tool_call_during_bisect();
    }
    Label { origin: Origin::Bisect, session: None, ..label }
}

impl Repo {
    fn leases(&self) -> Arc<parking_lot::Mutex<std::collections::HashMap<u32, Lease>>> {
        self.shared_state()
    }

    pub fn bisecting_from(&self) -> Option<Order> {
        let is_held = |(pid, lease): &(&u32, &Lease)| {
            is_alive(**pid) || matches!(lease.site, Site::InPlace(..))
        };
        self.leases().lock().iter().filter(is_held).map(|(_, lease)| lease.from).min()
    }

    /// The process of the bisect that has the work tree.
    pub fn bisector(&self) -> Option<u32> {
        self.leases()
            .lock()
            .iter()
            .find(|(_, lease)| matches!(lease.site, Site::InPlace(..)))
            .map(|(pid, _)| *pid)
    }

    /// Lets go of the range, and puts the work tree back if that bisect has it.
    pub fn end_bisect(self: &Arc<Self>, daemon: &Arc<Daemon>, pid: u32) -> Result<BisectEnded> {
        let history_lock = self.lock_history(daemon)?;
        let mut work = self.lock(daemon)?;
        let was_under_way = self.leases().lock().contains_key(&pid);
        let ended = work.leave_work_tree(&history_lock, pid);
        self.leases().lock().remove(&pid);
        self.health.lock().restore_interrupted =
            daemon.store.unfinished_restore(&self.id)?.is_some();
        let ended = ended.map_err(|error| Error {
            hint: format!(
                "{} Nothing is lost: `ckptctl undo` returns to the state before the bisect.",
                error.hint
            ),
            ..error.within("the work tree could not be put back")
        })?;
        Ok(BisectEnded { was_under_way, ..ended })
    }

    pub fn note_tool_call_during_bisect(&self) {
        self.leases().lock().values_mut().for_each(|lease| lease.met_tool_call = true);
    }

    pub fn is_bisecting_in_place(&self) -> bool {
        self.bisector().is_some()
    }
}

fn in_use(plan: &RestorePlan) -> impl Iterator<Item = &Skipped> {
    plan.left_alone.iter().filter(|left| left.reason.is_restored_if_named())
}

fn refusal(cause: impl Into<String>, hint: &str) -> Error {
    Error::new(Code::Bisect, cause, hint)
}

impl LockedRepo<'_> {
    /// Returns the first checkpoint of each state from `good` to `bad`. The lock keeps
    /// them from being deleted until the lease does.
    pub fn start_bisect(
        &mut self,
        _history_lock: &HistoryLock<'_>,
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
        let now = self.checkpoint(Label::auto(Origin::Run), Depth::Walk)?.record;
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
            std::iter::once(Ok(bad.clone())).chain(earlier).collect::<Result<_, _>>()?;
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
        let leases = self.repo.leases();
        let mut leases = leases.lock();
        leases.retain(|&pid, _| is_alive(pid));
        leases.insert(pid, Lease::new(good.order, site));
        self.repo.wake_scheduler();
        Ok(states)
    }

    pub fn bisect_step(&mut self, pid: u32, target: &Record) -> Result<()> {
        let lease = self.repo.leases().lock().get(&pid).cloned();
        match lease.ok_or_else(|| {
            refusal("the daemon has restarted since this bisect began", "Run it again.")
        })? {
            Lease { site: Site::InPlace(..), .. } => {
                let plan = self.restore(target, Aim::Detour, &Consent::default())?.plan;
                let warnings = in_use(&plan).map(|left| {
                    let (path, why) = (&left.path, left.reason.describe());
                    format!("{path} was not put in place for every run, since it is {why}. If the command reads it, the result is wrong")
                });
                if let Some(lease) = self.repo.leases().lock().get_mut(&pid) {
                    lease.warnings.extend(warnings.chain(plan.warnings.iter().cloned()));
                }
                Ok(())
            }
            Lease { site: Site::Scratch(mut scratch), from, .. } => {
                let guard = self.daemon.store.gc_guard();
                let target = self.daemon.store.reload(target)?;
                ckpt_api::create_private_dir(scratch.dir())?;
                scratch.update(&guard, &self.repo.progress, target.snapshot.tree)?;
                self.repo.leases().lock().insert(pid, Lease::new(from, Site::Scratch(scratch)));
                Ok(())
            }
        }
    }

    /// Where the work tree has to go back to, if that bisect had it; also after a crash of the daemon.
    fn start_of(&self, pid: u32) -> Result<Option<Record>> {
        let store = &self.daemon.store;
        if self.repo.is_bisecting_in_place() {
            let site = self.repo.leases().lock().get(&pid).map(|lease| lease.site.clone());
            return Ok(if let Some(Site::InPlace(start)) = site { Some(*start) } else { None });
        }
        let journal = store.unfinished_restore(&self.repo.id)?.filter(|journal| journal.is_detour);
        let Some(safety) =
            journal.and_then(|journal| store.checkpoint(journal.safety.first()?).ok()?)
        else {
            return Ok(None);
        };
        // The safety checkpoint is the start, unless the one before it has the same files. That one
        // may have been pruned since the crash.
        let before =
            store.newest(Filter { before: Some(safety.order), ..Filter::repo(&self.repo.id) })?;
        let start =
            before.filter(|before| before.snapshot.tree == safety.snapshot.tree).unwrap_or(safety);
        // The crash took the start of the range with it.
        let from = store.oldest(&self.repo.id)?.map_or(start.order, |oldest| oldest.order);
        self.repo
            .leases()
            .lock()
            .insert(pid, Lease::new(from, Site::InPlace(Box::new(start.clone()))));
        Ok(Some(start))
    }

    /// Puts the work tree back if that bisect has it, and says what was written there meanwhile.
    fn leave_work_tree(&mut self, history_lock: &HistoryLock<'_>, pid: u32) -> Result<BisectEnded> {
        let guard = self.daemon.store.gc_guard();
        let Some(start) = self.start_of(pid)? else { return Ok(BisectEnded::default()) };
        let not_put_back = self.put_back(&start)?;
        let lease = self.repo.leases().lock().get(&pid).cloned();
        let lease = lease.ok_or_else(|| Error::internal("the bisect has no lease"))?;
        let written = self.written_since(&guard, &start, lease.from)?;
        let mut newest_versions = written.clone();
        newest_versions.dedup_by(|older, newer| older.path == newer.path);
        let mut kept = Vec::new();
        if lease.met_tool_call {
            kept = self.bring_back_new_files(&start, &newest_versions)?;
        }
        self.delete_idle_checkpoints(history_lock, &guard, &start, &written)?;
        let holder = |version: Written| Holder {
            repo: self.repo.to_wire(),
            checkpoint: version.holder.0,
            path: version.path.to_wire(),
        };
        Ok(BisectEnded {
            written: newest_versions.into_iter().map(holder).collect(),
            kept: kept.iter().map(RelPath::to_wire).collect(),
            warnings: lease.warnings.into_iter().chain(not_put_back).collect(),
            ..BisectEnded::default()
        })
    }

    /// An agent goes on as if the files that it made were still there, and nobody may be reading
    /// what the bisect says of them. Only files that replace nothing come back.
    fn bring_back_new_files(
        &mut self,
        start: &Record,
        written: &[Written],
    ) -> Result<Vec<RelPath>> {
        let is_free = |path: &RelPath| {
            let error = path.on_disk(&self.root).symlink_metadata().err();
            error.is_some_and(|error| error.kind() == std::io::ErrorKind::NotFound)
                && path.ancestors().all(|dir| !dir.on_disk(&self.root).is_symlink())
        };
        let mut deletions: Vec<Change> = Vec::new();
        for Written { path, entry, .. } in written.iter().filter(|version| is_free(&version.path)) {
            if deletions.iter().all(|other| !path.is_within(&other.path)) {
                deletions.push(Change { path: path.clone(), before: Some(*entry), after: None });
            }
        }
        self.restore(start, Aim::Return(&deletions), &Consent::default())?;
        self.daemon.store.abandon_restore(&self.repo.id)?;
        Ok(deletions.into_iter().map(|change| change.path).collect())
    }

    /// Returns a warning for each file that is not back as it was.
    fn put_back(&mut self, start: &Record) -> Result<BTreeSet<String>> {
        let mut plans = Vec::new();
        // The journal also knows the ignored files that were in the way. The checkpoint covers what the tests wrote.
        if let Some(journal) = self.daemon.store.unfinished_restore(&self.repo.id)? {
            plans.push(self.restore(start, Aim::Return(&journal.steps), &Consent::default())?.plan);
        }
        plans.push(self.restore(start, Aim::Detour, &Consent::default())?.plan);
        self.working_copy_mut().mark_observed_seen();
        self.daemon.store.abandon_restore(&self.repo.id)?;
        let mut warnings = BTreeSet::new();
        for plan in &plans {
            warnings.extend(plan.warnings.iter().cloned());
            warnings.extend(in_use(plan).map(|left| {
                let (path, why, id) = (&left.path, left.reason.describe(), start.short_id());
                let word = text::shell_word(&path.path);
                format!("{path} is not put back, since it is {why}. `ckptctl restore {id} -- {word}` does it anyway")
            }));
        }
        Ok(warnings)
    }

    /// What the tests or the user wrote, apart from reports and caches.
    fn written_since(
        &self,
        guard: &GcGuard<'_>,
        start: &Record,
        from: Order,
    ) -> Result<Vec<Written>> {
        let history = guard.checkpoints(Filter::repo(&self.repo.id), u32::MAX)?;
        let (detours, states): (Vec<_>, Vec<_>) =
            history.iter().partition(|one| one.is_bisect_checkout());
        let detours: Vec<&Record> =
            detours.into_iter().filter(|record| record.order > start.order).collect();
        let states =
            states.into_iter().filter(|record| (from..=start.order).contains(&record.order));
        let mut written = written_during_bisect(guard, start, &detours, states)?;
        written.retain(|version| !self.observed_paths().is_byproduct(&version.path));
        Ok(written)
    }

    /// Deletes the checkpoints that the steps made, but for those that hold something written.
    fn delete_idle_checkpoints(
        &self,
        history_lock: &HistoryLock<'_>,
        guard: &GcGuard<'_>,
        start: &Record,
        written: &[Written],
    ) -> Result<()> {
        let history = guard.checkpoints(Filter::repo(&self.repo.id), u32::MAX)?;
        let later = &history[..history.partition_point(|record| record.order > start.order)];
        let mut idle = Vec::new();
        for record in later.iter().filter(|record| record.is_bisect_checkout() && !record.pinned) {
            if written.iter().all(|version| version.holder != record.id) {
                idle.push(record.id.clone());
            }
        }
        // The newest checkpoint has to be of the files as they are.
        if let Some(newest) = later.first()
            && (idle.len() < later.len() || newest.snapshot.tree != start.snapshot.tree)
        {
            idle.retain(|id| *id != newest.id);
        }
        janitor::delete(self.daemon, history_lock, guard, history.iter(), &idle)
    }
}
