//! Explains whether a path is protected.

use ckpt_api::{Reason, Result, WhyReply, text};

use super::rules::{Policy, Rulebook, Verdict};
use super::scan_file::MAX_RESCUED_SIZE;
use super::{Capture, Dir, Node};
use crate::model::RelPath;

/// `is_dir` is none for a path that does not exist.
pub fn why(
    capture: &Capture,
    policy: &Policy,
    path: &RelPath,
    is_dir: Option<bool>,
) -> Result<WhyReply> {
    let reply = |protected, reason, explanation: String, hint: Option<String>| WhyReply {
        path: path.to_wire(),
        repo: None,
        protected,
        reason,
        explanation,
        hint,
    };
    let node = capture.root.dir_at(&path.parent()).and_then(|dir| dir.child(path.name()));
    let mut book = Rulebook::new(policy, |dir: &RelPath| {
        Ok(capture.root.dir_at(dir).map(Dir::facts).unwrap_or_default())
    });
    let verdict =
        if path.is_root() { Verdict::Capture } else { book.judge(path, is_dir == Some(true))? };
    let omitted = capture.context.omitted.iter().find(|(omitted, _)| path.is_within(omitted));
    let held = matches!(node, Some(Node::File(_)));
    // A database's log is saved with it, whatever the rules say of the log.
    let verdict = match node {
        Some(Node::File(file)) if file.entry.rescued => Verdict::Rescue,
        Some(Node::File(_)) => Verdict::Capture,
        _ => verdict,
    };

    let reason = match (verdict, omitted.filter(|_| !held)) {
        (_, Some(&(_, reason))) | (Verdict::Leave(reason) | Verdict::Sift(reason), _) => reason,
        (Verdict::Rescue, None) => {
            let explanation = "git ignores it, but a `rescue` pattern keeps it: a restore brings it back if it is missing";
            return Ok(reply(true, Some(Reason::Rescued), explanation.into(), None));
        }
        (Verdict::Capture, None) => {
            let explanation = match is_dir {
                None => "it does not exist now, and checkpoints will hold it when it does",
                Some(true) => "checkpoints hold it and what is in it, but for ignored files",
                Some(false) => "checkpoints hold it",
            };
            return Ok(reply(true, None, explanation.into(), None));
        }
    };

    let mut explanation = format!("it is {}", reason.describe());
    let mut outermost = omitted.map_or(path, |(omitted, _)| omitted).clone();
    if reason == Reason::Ignored {
        for above in std::iter::once(path.clone()).chain(path.ancestors()) {
            let is_dir = above != *path || is_dir == Some(true);
            if let Some(rule) = book
                .rules_in(&above.parent())?
                .ok()
                .and_then(|rules| rules.ignoring_rule(&above, is_dir))
            {
                (explanation, outermost) = (format!("it is ignored by {rule}"), above);
            }
        }
    } else if outermost != *path {
        explanation = format!("it is inside {outermost}, which is {}", reason.describe());
    }
    let pattern = if outermost == *path && is_dir != Some(true) {
        format!("/{path}")
    } else {
        format!("{outermost}/**")
    };
    let rescued_limit = text::size(MAX_RESCUED_SIZE);
    let hint = match reason {
        Reason::Ignored | Reason::Cache => Some(format!(
            "Add `rescue = [{pattern:?}]` under [capture] in .ckpt.toml (for files up to {rescued_limit}), or, in a git repo, track it with `git add -f`."
        )),
        Reason::TooLarge if verdict == Verdict::Rescue => Some(format!(
            "Rescued files may have {rescued_limit}. List it in `capture.context_files` instead."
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
        Reason::Unreadable => Some("Make it readable with `chmod u+r`.".into()),
        Reason::Worktree => Some("Run `ckptctl watch` inside that worktree.".into()),
        _ => None,
    };
    Ok(reply(false, Some(reason), explanation, hint))
}
