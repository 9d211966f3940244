//! Edits a copy of git's index, and puts it in place if nobody has changed the index meanwhile.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::Path;
use std::time::Duration;

use bstr::ByteSlice;
use ckpt_api::{Error, IoContext, Result};

use super::index_edit::{IndexEdit, Side, plan_edit};
use super::{Writer, changed_meanwhile, remove_file};
use crate::git::attributes::{Attributes, sync};
use crate::git::command::Plumbing;
use crate::git::{Reader, failure, files_at};
use crate::model::{GITLINK, RelPath};

/// An editor's `git status` rewrites the index whenever files change, as they just have.
const ATTEMPTS: u32 = 8;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

impl Writer<'_> {
    pub(super) fn write_index(&mut self) -> Result<()> {
        self.return_blobs()?;
        let draft = self.git.git.own.join("index.ckpt");
        // A crash may have left them.
        remove_file(&self.git.git.own.join("index.ckpt.lock"))?;
        remove_file(&draft)?;
        for attempt in 1..=ATTEMPTS {
            let outcome = self.try_to_write_index(&draft);
            let removed = remove_file(&draft);
            if outcome? {
                return removed;
            }
            std::thread::sleep(RETRY_PAUSE * attempt);
        }
        Err(changed_meanwhile("git's index was locked or kept changing"))
    }

    /// False if another git got in between.
    fn try_to_write_index(&self, draft: &Path) -> Result<bool> {
        let dirs = self.git.git;
        let index = dirs.own.join("index");
        let original = copy(&index, draft)?;
        let git = self.git.with_index(draft);

        let files_after = files_at(&git, self.after.head.head.as_deref())?;
        let mut files_before = None;
        if self.before.head.head != self.after.head.head {
            files_before = Some(files_at(&git, self.before.head.head.as_deref())?);
        }
        let before = Side::new(&self.before, files_before.as_ref().unwrap_or(&files_after));
        let after = Side::new(&self.after, &files_after);
        let is_on_disk = |path: &RelPath| path.on_disk(&dirs.worktree).symlink_metadata().is_ok();
        let current = git.index()?.entries;
        let edit = plan_edit(&self.change.index, &current, &before, &after, is_on_disk);
        if let Some(path) = edit.staged_meanwhile.first().filter(|_| !self.change.is_rollback) {
            return Err(changed_meanwhile(&format!("{path} was staged")));
        }
        if edit.is_empty() {
            return Ok(true);
        }
        run_edit(&git, &edit)?;

        let file = File::open(draft).cannot("open", draft)?;
        if let Some((_, attributes)) = &original {
            attributes.give_to(&file).cannot("write", draft)?;
        }
        sync(&file).cannot("sync", draft)?;
        // The lock is held only for the swap, so that a crash is unlikely to leave it behind.
        let lock = dirs.index_lock();
        match File::create_new(&lock) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(false),
            created => drop(created.cannot("create", &lock)?),
        }
        let swapped = replace_if_same(&index, original.map(|(bytes, _)| bytes), draft);
        remove_file(&lock).and(swapped)
    }

    /// Gives git back the staged blobs that `git gc` has taken, or that a power cut has damaged.
    fn return_blobs(&mut self) -> Result<()> {
        let dirs = self.git.git;
        let mut blobs = Vec::new();
        for staged in self.change.index.iter().filter_map(|path| self.after.staged_at(path)) {
            let entries =
                staged.entries.iter().filter(|entry| entry.mode != GITLINK && !entry.intent_to_add);
            blobs.extend(entries.map(|entry| (&staged.path, entry)));
        }
        let (copied, uncopied): (Vec<_>, Vec<_>) =
            blobs.into_iter().partition(|(_, entry)| entry.content.is_some());

        let oids: Vec<&str> = uncopied.iter().map(|(_, entry)| entry.oid.as_str()).collect();
        for ((path, _), found) in uncopied.iter().zip(self.git.resolve_all(&oids)?) {
            if found.is_none() && !self.change.is_rollback {
                let cause =
                    format!("the staged version of {path} was not kept, and git has dropped it");
                let hint = "Add --keep-index to restore the files alone.".into();
                return Err(Error { hint, ..failure(cause) });
            }
        }

        let oids: Vec<&str> = copied.iter().map(|(_, entry)| entry.oid.as_str()).collect();
        let mut lost = dirs.lost_blobs(&oids)?;
        for (_, entry) in &copied {
            if let Some(content) = entry.content
                && let Some(file) = dirs.loose_object(&entry.oid)
                && lost.remove(entry.oid.as_str())
            {
                let bytes = self.store.bytes(content)?;
                self.written.expect(&file)?;
                // Git writes no object for which it finds a file, even an empty one.
                remove_file(&file)?;
                self.git.feed(&["hash-object", "-w", "--no-filters", "--stdin"], &bytes)?;
            }
        }
        // `git add -N` writes the empty blob.
        for entry in self.after.index.iter().flat_map(|staged| &staged.entries) {
            if let Some(file) = dirs.loose_object(&entry.oid).filter(|_| entry.intent_to_add) {
                self.written.expect(&file)?;
            }
        }
        Ok(())
    }
}

/// Returns the bytes and attributes of the index, if there is one.
fn copy(index: &Path, draft: &Path) -> Result<Option<(Vec<u8>, Attributes)>> {
    let mut source = match File::open(index) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.cannot("open", index)?,
    };
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes).cannot("read", index)?;
    let modified = source.metadata().and_then(|found| found.modified()).cannot("inspect", index)?;
    let mut file = File::create_new(draft).cannot("create", draft)?;
    file.write_all(&bytes).cannot("write", draft)?;
    // Git trusts only the stat data that is older than the index.
    file.set_modified(modified).cannot("write", draft)?;
    Ok(Some((bytes, Attributes::of(&source).cannot("inspect", index)?)))
}

fn replace_if_same(index: &Path, expected: Option<Vec<u8>>, draft: &Path) -> Result<bool> {
    let current = match std::fs::read(index) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => None,
        bytes => Some(bytes.cannot("read", index)?),
    };
    if current != expected {
        return Ok(false);
    }
    std::fs::rename(draft, index).cannot("replace", index)?;
    Ok(true)
}

fn run_edit(git: &Plumbing<'_>, edit: &IndexEdit<'_>) -> Result<()> {
    if !edit.removed.is_empty() {
        let no_object = "0".repeat(git.run(&["hash-object", "--stdin"])?.trim().len());
        let mut input = Vec::new();
        for path in &edit.removed {
            input
                .extend([format!("0 {no_object} 0\t").as_bytes(), path.as_bytes(), b"\0"].concat());
        }
        for (path, (stage, mode, oid, _)) in &edit.added {
            let fields = format!("{mode:o} {oid} {stage}\t");
            input.extend([fields.as_bytes(), path.as_bytes(), b"\0"].concat());
        }
        git.feed(&["update-index", "-z", "--index-info"], &input)?;
    }
    let with_paths = |args: &[&str], paths: &[&RelPath]| {
        let input: Vec<u8> =
            paths.iter().flat_map(|path| [path.as_bytes(), b"\0"].concat()).collect();
        if input.is_empty() { Ok(()) } else { git.feed(args, &input).map(drop) }
    };
    let add = ["add", "-N", "-f", "--pathspec-from-file=-", "--pathspec-file-nul"];
    with_paths(&add, &edit.intended)?;
    for (option, paths) in &edit.flags {
        with_paths(&["update-index", "-z", option, "--stdin"], paths)?;
    }
    Ok(())
}
