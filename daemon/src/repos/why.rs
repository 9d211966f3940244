//! Puts into words whether a path is protected, and how to protect it.

use ckpt_api::{Reason, RepoRef, WhyReply, text};
use ckpt_core::model::RelPath;
use ckpt_core::working_copy::capture::{LeftOut, MAX_RESCUED_SIZE, Protection};

/// `is_dir` is none for a path that does not exist.
pub fn reply(
    repo: RepoRef,
    path: &RelPath,
    is_dir: Option<bool>,
    protection: &Protection,
) -> WhyReply {
    let (reason, hint) = match protection {
        Protection::Captured => (None, None),
        Protection::Rescued => (Some(Reason::Rescued), None),
        Protection::LeftOut(left_out) => (Some(left_out.reason), hint(path, is_dir, left_out)),
    };
    WhyReply {
        path: path.to_wire(),
        repo: Some(repo),
        protected: protection.is_protected(),
        reason,
        explanation: explanation(path, is_dir, protection),
        hint,
    }
}

fn explanation(path: &RelPath, is_dir: Option<bool>, protection: &Protection) -> String {
    match protection {
        Protection::Captured => match is_dir {
            None => "it does not exist now, and checkpoints will hold it when it does".into(),
            Some(true) => "checkpoints hold it and what is in it, except ignored files".into(),
            Some(false) => "checkpoints hold it".into(),
        },
        Protection::Rescued => {
            "git ignores it, but a `rescue` pattern keeps it: a restore brings it back if it is missing".into()
        }
        Protection::LeftOut(LeftOut { reason, outermost, ignore_rule, .. }) => {
            if let Some(rule) = ignore_rule {
                format!("it is ignored by {rule}")
            } else if *reason != Reason::Ignored && outermost != path {
                format!("it is inside {outermost}, which is {}", reason.describe())
            } else {
                format!("it is {}", reason.describe())
            }
        }
    }
}

fn hint(path: &RelPath, is_dir: Option<bool>, left_out: &LeftOut) -> Option<String> {
    let outermost = &left_out.outermost;
    let pattern = if outermost == path && is_dir != Some(true) {
        format!("/{path}")
    } else {
        format!("{outermost}/**")
    };
    let rescued_limit = text::size(MAX_RESCUED_SIZE);
    match left_out.reason {
        Reason::Ignored | Reason::Cache => Some(format!(
            "Add `rescue = [{pattern:?}]` under [capture] in .ckpt.toml (for files up to {rescued_limit}), or, in a git repo, track it with `git add -f`."
        )),
        Reason::TooLarge if left_out.matches_rescue => Some(format!(
            "A rescued file may be at most {rescued_limit}. List it in `capture.context_files` instead."
        )),
        Reason::TooLarge => {
            Some("Raise `capture.max_file_size`; `ckptctl config` shows where.".into())
        }
        Reason::Excluded => {
            Some("Take its pattern out of `capture.exclude`; `ckptctl config` shows where.".into())
        }
        Reason::EditorFile => {
            Some("Track it with `git add`, or list it in `capture.context_files`.".into())
        }
        Reason::Unreadable if cfg!(target_os = "macos") => Some(
            "Make it readable with `chmod u+r`. If iCloud has evicted it, choose Keep Downloaded in the Finder.".into(),
        ),
        Reason::Unreadable => Some("Make it readable with `chmod u+r`.".into()),
        Reason::Worktree => Some("Run `ckptctl watch` inside that worktree.".into()),
        _ => None,
    }
}
