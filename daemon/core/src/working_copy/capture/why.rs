//! Explains whether a path is protected.

use ckpt_api::Reason;

use super::captured::Capture;
use super::live_tree::{Dir, Node};
use super::placeholders::{has_placeholder_dir_name, has_placeholder_file_name};
use super::rules::{Policy, RuleCache, Verdict};
use crate::error::Result;
use crate::model::RelPath;

/// Whether checkpoints hold a path.
#[derive(Clone, Debug)]
pub enum Protection {
    Captured,
    /// Git ignores it, but a `rescue` pattern keeps it.
    Rescued,
    LeftOut(LeftOut),
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeftOut {
    pub reason: Reason,
    /// The path itself, or the directory above it that `reason` applies to.
    pub outermost: RelPath,
    /// The rule that ignores it, and where that rule is.
    pub ignore_rule: Option<String>,
    /// It is left out although a `rescue` pattern matches it.
    pub matches_rescue: bool,
}

impl Protection {
    pub fn is_protected(&self) -> bool {
        !matches!(self, Self::LeftOut(_))
    }
}

/// `is_dir` is none for a path that does not exist.
pub fn why(
    capture: &Capture,
    policy: &Policy,
    path: &RelPath,
    is_dir: Option<bool>,
) -> Result<Protection> {
    let node = capture.root.dir_at(&path.parent()).and_then(|dir| dir.child(path.name()));
    let mut all_rules = RuleCache::new(policy, |dir: &RelPath| {
        Ok(capture.root.dir_at(dir).map(Dir::rules).unwrap_or_default())
    });
    let mut verdict = Verdict::Capture;
    if !path.is_root() {
        verdict = all_rules.judge(path, is_dir == Some(true))?;
    }
    let omitted = capture.context.omitted.iter().find(|(omitted, _)| path.is_within(omitted));
    let file = node.and_then(Node::as_file);
    // A database's log is saved with it, whatever the rules say of the log.
    if let Some(file) = file {
        verdict = if file.entry.rescued { Verdict::Rescue } else { Verdict::Capture };
    }

    let is_placeholder = match (is_dir, node) {
        (Some(false), None) => has_placeholder_file_name(path),
        (Some(true), Some(node)) => has_placeholder_dir_name(path) && node.entry().is_none(),
        _ => false,
    };
    if is_placeholder && verdict == Verdict::Capture {
        verdict = Verdict::LeaveOut(Reason::SandboxPlaceholder);
    }

    let reason = match (verdict, omitted.filter(|_| file.is_none())) {
        (_, Some(&(_, reason))) | (Verdict::LeaveOut(reason) | Verdict::Descend(reason), _) => {
            reason
        }
        (Verdict::Rescue, None) => return Ok(Protection::Rescued),
        (Verdict::Capture, None) => return Ok(Protection::Captured),
    };

    let mut outermost = omitted.map_or(path, |(omitted, _)| omitted).clone();
    let mut ignore_rule = None;
    if reason == Reason::Ignored {
        for above in std::iter::once(path.clone()).chain(path.ancestors()) {
            let is_dir = above != *path || is_dir == Some(true);
            if let Ok(rules) = all_rules.rules_in(&above.parent())?
                && let Some(rule) = rules.ignoring_rule(&above, is_dir)
            {
                ignore_rule = Some(rule.to_string());
                outermost = above;
            }
        }
    }
    let matches_rescue = verdict == Verdict::Rescue;
    Ok(Protection::LeftOut(LeftOut { reason, outermost, ignore_rule, matches_rescue }))
}
