//! Writes refs and settings that a git repo lacks.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::lost::{Item, LostKind};
use super::objects::SavedObjects;
use super::{empty_files, stashes};
use crate::commits::refs::{RefsReader, RefsState, is_saved_setting};
use crate::error::Result;
use crate::git::{GitDirs, Plumbing, TimeBudget, WrittenPaths};
use crate::model::{Bytes, GitSetup, STASH_REF};
use crate::store::GcGuard;
use crate::test_hooks;

pub(super) const REFLOG_MESSAGE: &str = "ckpt: recover";

/// Adds to one git repo.
pub(super) struct Adder<'a> {
    pub git: Plumbing<'a>,
    pub written: WrittenPaths<'a>,
}

impl<'a> Adder<'a> {
    /// Whatever `add` writes gets the right owner and is synced, even if it fails.
    pub fn run(dirs: &GitDirs, add: impl FnOnce(&mut Adder<'_>) -> Result<()>) -> Result<()> {
        let budget = TimeBudget::for_copying(dirs);
        // Syncing each of thousands of refs by itself would take minutes.
        let git = Plumbing::new(dirs, &budget)
            .without_filters()?
            .with_config("core.fsync", "all,-reference");
        let mut adder = Adder { git, written: WrittenPaths::begin(dirs)? };
        let outcome = add(&mut adder);
        outcome.and(adder.written.finish())
    }

    /// Creates all of these refs, or none if one of them exists by now.
    pub fn create_refs(&mut self, refs: &[(&Bytes, &str)]) -> Result<()> {
        const MAX_LOOSE_REFS: usize = 200;
        let is_bulk = refs.len() > MAX_LOOSE_REFS;
        let mut input = Vec::new();
        for (name, id) in refs {
            input.extend([b"create ", &name[..], b"\0", id.as_bytes(), b"\0"].concat());
            if !is_bulk {
                self.will_write_ref(name)?;
            }
        }
        let update = ["update-ref", "-m", REFLOG_MESSAGE, "--no-deref", "-z", "--stdin"];
        if is_bulk {
            self.git
                .clone()
                .with_config("core.logAllRefUpdates", "false")
                .run_with_input(&update, &input)?;
            self.git.run(&["pack-refs", "--all"])?;
        } else if !refs.is_empty() {
            self.git.run_with_input(&update, &input)?;
        }
        Ok(())
    }

    pub fn will_write_ref(&mut self, name: &[u8]) -> Result<()> {
        let (common, name) = (&self.git.dirs.common, OsStr::from_bytes(name));
        self.written.will_write(&common.join(name))?;
        self.written.will_write(&common.join("logs").join(name))
    }

    /// Adds the settings whose keys the repo has no value for.
    pub fn add_settings<'s>(
        &self,
        settings: impl Iterator<Item = &'s (String, String)>,
        now: &GitSetup,
    ) -> Result<()> {
        let existing: HashSet<&String> = now.config.iter().map(|(key, _)| key).collect();
        // The keys are checked again, since stored ones must never reach those that run programs.
        for (key, value) in
            settings.filter(|(key, _)| is_saved_setting(key) && !existing.contains(key))
        {
            self.git.run(&["config", "--local", "--add", "--", key, value])?;
        }
        Ok(())
    }
}

/// Puts back lost refs and stashes whose history is complete, and the remotes of `setup`.
pub(super) fn put_back(
    guard: &GcGuard<'_>,
    git: &GitDirs,
    objects: &SavedObjects,
    items: &[&Item],
    setup: &GitSetup,
) -> Result<()> {
    empty_files::remove(git)?;
    let now: RefsState = RefsReader::read_once(git)?;
    Adder::run(git, |adder| {
        let tips: Vec<&str> = items.iter().map(|item| item.seen.id.as_str()).collect();
        objects.install(git, &tips, Some(&now), &mut adder.written)?;
        test_hooks::point("recover-objects");

        let remotes = setup
            .config
            .iter()
            .filter(|(key, _)| key.starts_with("remote.") && now.setup.remotes().is_empty());
        adder.add_settings(remotes, &now.setup)?;
        // Before the refs, since a branch that exists is not looked at again.
        for item in items.iter().filter(|item| item.lost.kind == LostKind::Branch) {
            let then: GitSetup = guard.json(item.seen.sighting.refs.setup)?;
            let section = format!("branch.{}", item.lost.name);
            let is_its_own =
                |key: &str| key.rsplit_once('.').is_some_and(|(start, _)| start == section);
            adder
                .add_settings(then.config.iter().filter(|(key, _)| is_its_own(key)), &now.setup)?;
        }
        let refs =
            items.iter().filter_map(|item| Some((item.full_name.as_ref()?, item.seen.id.as_str())));
        adder.create_refs(&refs.collect::<Vec<_>>())?;
        test_hooks::point("recover-refs");

        let current = RefsReader::read_once(git)?.stashes;
        let mut wanted = current.clone();
        for Item { seen, .. } in items.iter().filter(|item| item.lost.kind == LostKind::Stash) {
            stashes::insert(&mut wanted, &seen.id, &seen.sighting.refs.stashes);
        }
        adder.will_write_ref(STASH_REF.as_bytes())?;
        stashes::write(&adder.git, &current, &wanted)
    })
}
