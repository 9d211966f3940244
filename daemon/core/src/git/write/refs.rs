//! Moves branches and HEAD.

use super::writer::{Writer, changed_meanwhile};
use crate::error::Result;
use crate::git::reader::Reader;

const REFLOG_MESSAGE: &str = "ckpt: restore";

impl Writer<'_> {
    pub fn move_branches(&mut self) -> Result<()> {
        let dirs = self.git.dirs;
        for branch in &self.change.branches {
            let tip = self.git.branch_tip(&branch.name)?;
            if tip == branch.to || (self.change.is_rollback && tip != branch.from) {
                continue;
            }
            let name = format!("refs/heads/{}", branch.name);
            self.written.will_write(&dirs.common.join(&name))?;
            self.written.will_write(&dirs.common.join("logs").join(&name))?;
            self.written.will_write(&dirs.own.join("logs/HEAD"))?;
            // Naming the old value makes git refuse if somebody has committed meanwhile.
            let from = branch.from.as_deref().unwrap_or("");
            match &branch.to {
                Some(to) => {
                    self.run_with_reflog("update-ref", &["--create-reflog", &name, to, from])?
                }
                None => self.run_with_reflog("update-ref", &["-d", &name, from])?,
            }
        }
        Ok(())
    }

    pub fn move_head(&mut self) -> Result<()> {
        let (from, to) = (&self.change.from, &self.change.to);
        let head = self.git.head()?;
        // A branch that HEAD is on may have just been moved, so only its name is compared.
        let is_at = |expected: &ckpt_api::Head| {
            head.branch == expected.branch && (head.branch.is_some() || head.head == expected.head)
        };
        if is_at(to) || (self.change.is_rollback && !is_at(from)) {
            return Ok(());
        }
        if !is_at(from) {
            return Err(changed_meanwhile("HEAD was moved"));
        }
        self.written.will_write(&self.git.dirs.own.join("logs/HEAD"))?;
        match (&to.branch, &to.head) {
            (Some(branch), _) => {
                self.run_with_reflog("symbolic-ref", &["HEAD", &format!("refs/heads/{branch}")])
            }
            (None, Some(commit)) => {
                self.run_with_reflog("update-ref", &["--no-deref", "HEAD", commit])
            }
            (None, None) => Ok(()),
        }
    }

    fn run_with_reflog(&self, command: &str, args: &[&str]) -> Result<()> {
        self.git.run(&[&[command, "-m", REFLOG_MESSAGE], args].concat()).map(drop)
    }
}
