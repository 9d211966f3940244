//! Replaces the files and refs of the operation in progress.

use std::fs::File;
use std::io::Write;

use bstr::ByteSlice;

use super::writer::{Writer, changed_meanwhile, remove_file};
use crate::error::{Error, IoContext, Result};
use crate::git::operation::{self, DIRS, ORIG_HEAD, is_ref, is_restorable};
use crate::git::reader::Reader;

impl Writer<'_> {
    pub(super) fn write_operation(&mut self) -> Result<()> {
        let dirs = self.git.dirs;
        if let Some(name) = self.after.merge.keys().find(|name| !is_restorable(name)) {
            let cause = format!("the checkpoint names {name:?}, which is no part of an operation");
            return Err(Error::git(cause));
        }
        // A rollback may find a mixture of both states. Any other file is in no checkpoint, and
        // must not be overwritten.
        let current = operation::read(dirs, &self.git)?;
        let is_saved = current.files.iter().all(|(name, content)| {
            let states = [&self.before, &self.after];
            name == ORIG_HEAD || states.iter().any(|state| state.merge.get(name) == Some(content))
        });
        if !is_saved || current.unsaved.is_some() {
            if self.change.is_rollback {
                return Ok(());
            }
            return Err(changed_meanwhile("git's operation in progress changed"));
        }
        if current.files == self.after.merge {
            return Ok(());
        }

        let mut old_names = operation::names_on_disk(dirs);
        old_names.extend(self.git.operation_refs()?.into_keys());
        old_names.retain(|name| name != ORIG_HEAD && is_restorable(name));
        for name in old_names.iter().chain(self.after.merge.keys()) {
            self.written.will_write(&dirs.own.join(name))?;
        }
        for name in &old_names {
            if !is_ref(name) {
                remove_file(&dirs.own.join(name))?;
            } else if !self.after.merge.contains_key(name) {
                self.git.run(&["update-ref", "--no-deref", "-d", name])?;
            }
        }
        for dir in DIRS.map(|dir| dirs.own.join(dir)).iter().filter(|dir| dir.is_dir()) {
            std::fs::remove_dir_all(dir).cannot("remove", dir)?;
        }
        for (name, content) in &self.after.merge {
            let path = dirs.own.join(name);
            if is_ref(name) {
                let id = content.to_str_lossy();
                self.git.run(&["update-ref", "--no-deref", "--", name, id.trim()])?;
                continue;
            }
            if let Some(dir) = path.parent() {
                std::fs::create_dir_all(dir).cannot("create", dir)?;
            }
            let mut file = File::create_new(&path).cannot("create", &path)?;
            file.write_all(content).cannot("write", &path)?;
        }
        Ok(())
    }
}
