//! Says in a few words what git did between two states of a repo.

use bstr::ByteSlice;
use ckpt_api::text::short_commit;
use ckpt_api::{Head, redact};
use itertools::Itertools;

use super::state::RefsState;
use super::table::RefChange;
use crate::git::ReflogEntry;
use crate::model::{BRANCH_PREFIX, RelPath, Stash, TAG_PREFIX, is_git_id};

const MAX_PHRASES: usize = 3;
const MAX_PHRASE_BYTES: usize = 200;

/// What git has done since the last checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GitAction {
    /// Such as `commit: Fix the parser`, or `branch topic deleted`. The latest comes first.
    phrases: Vec<String>,
    /// Whether it may have left commits that no ref reaches.
    pub drops_commits: bool,
}

impl GitAction {
    /// `moves` are the entries that HEAD's reflog has gained, newest first.
    pub(super) fn between(before: &RefsState, after: &RefsState, moves: &[ReflogEntry]) -> Self {
        let mut action = Self::default();
        // `git stash` logs a reset that moves nothing.
        let has_moved = before.head != after.head || moves.iter().any(ReflogEntry::made_a_commit);
        let moves = if has_moved { moves } else { &[] };
        let moves: Vec<&ReflogEntry> =
            moves.iter().filter(|entry| !is_described_by_refs(entry)).collect();
        action.add_refs(before, after, !moves.is_empty());
        action.add_stashes(&before.stashes, &after.stashes);
        let first_move = action.phrases.len();
        for (is_rebase, steps) in &moves.into_iter().chunk_by(|entry| is_rebase_step(entry)) {
            if is_rebase {
                action.add(describe_rebase(&steps.collect_vec()), true);
            } else {
                steps.for_each(|entry| action.add_move(entry));
            }
        }
        for phrase in action.phrases.iter_mut().skip(first_move + 1) {
            phrase.insert_str(0, "earlier ");
        }
        if action.phrases.is_empty() && before.head != after.head {
            action.add(format!("HEAD moved to {}", after.head), true);
        }
        if action.phrases.is_empty() && before.setup.config != after.setup.config {
            action.add("remotes or tracking changed".into(), false);
        }
        if action.phrases.is_empty() && detached_worktrees(before).ne(detached_worktrees(after)) {
            action.add("HEAD moved in another worktree".into(), true);
        }
        action.drops_commits |= before.head.branch.is_none() && before.head != after.head;
        action
    }

    /// Adds what happened in the git repo at `dir`.
    pub(super) fn extend(&mut self, dir: &RelPath, other: Self) {
        let place = if dir.is_root() { String::new() } else { format!("in {dir}: ") };
        self.phrases.extend(other.phrases.iter().map(|phrase| format!("{place}{phrase}")));
        self.drops_commits |= other.drops_commits;
    }

    /// None if git did nothing.
    pub fn text(&self) -> Option<String> {
        let shown = self
            .phrases
            .iter()
            .take(MAX_PHRASES)
            .map(|phrase| redact::head(phrase, MAX_PHRASE_BYTES));
        let more = self.phrases.len().checked_sub(MAX_PHRASES).filter(|&more| more > 0);
        let text = shown.chain(more.map(|more| format!("{more} more"))).join("; ");
        Some(text).filter(|text| !text.is_empty())
    }

    fn add(&mut self, phrase: String, drops_commits: bool) {
        self.phrases.push(phrase);
        self.drops_commits |= drops_commits;
    }

    /// With `has_moves`, the reflog already says what happened to the current branch.
    fn add_refs(&mut self, before: &RefsState, after: &RefsState, has_moves: bool) {
        let changes = after.local.changes_since(&before.local);
        if let [a, b] = &changes[..]
            && (a.before, a.after) == (b.after, b.before)
            && a.before.xor(a.after).is_some()
        {
            let (old, new) = if a.after.is_none() { (a, b) } else { (b, a) };
            let ((kind, old), (new_kind, new)) = (kind_and_name(old.name), kind_and_name(new.name));
            if kind == new_kind {
                return self.add(format!("{kind} {old} renamed to {new}"), false);
            }
        }
        for RefChange { name, before: old, after: new } in changes {
            let (kind, name) = kind_and_name(name);
            let is_on = |head: &Head| kind == "branch" && head.branch.as_ref() == Some(&name);
            match (old, new) {
                (_, None) => self.add(format!("{kind} {name} deleted"), true),
                _ if has_moves && (is_on(&before.head) || is_on(&after.head)) => {}
                (None, _) => self.add(format!("{kind} {name} created"), false),
                _ => {
                    // In another worktree that is most likely a commit.
                    let is_checked_out = after.worktrees.iter().any(|tree| is_on(&tree.head));
                    self.add(format!("{kind} {name} moved"), !is_checked_out);
                }
            }
        }
    }

    fn add_stashes(&mut self, before: &[Stash], after: &[Stash]) {
        let is_in =
            |list: &[Stash], stash: &Stash| list.iter().any(|other| other.commit == stash.commit);
        for stash in after.iter().filter(|stash| !is_in(before, stash)) {
            self.add(format!("stash: {}", stash.message), false);
        }
        match before.iter().filter(|stash| !is_in(after, stash)).collect_vec()[..] {
            [] => {}
            [only] => self.add(format!("stash popped or dropped: {}", only.message), true),
            ref several => self.add(format!("{} stashes dropped", several.len()), true),
        }
    }

    fn add_move(&mut self, entry: &ReflogEntry) {
        let (command, detail) = entry.message.split_once(": ").unwrap_or((&entry.message, ""));
        let destination = shortened(detail.rsplit(' ').next().unwrap_or_default());
        match command {
            "commit" | "commit (initial)" => self.add(format!("commit: {detail}"), false),
            "commit (amend)" => self.add(format!("amend: {detail}"), true),
            "commit (merge)" => self.add(format!("merge: {detail}"), false),
            "checkout" => self.add(format!("switch to {destination}"), false),
            "reset" if destination == "HEAD" => {}
            "reset" => self.add(format!("reset to {destination}"), true),
            "" => self.add(format!("HEAD moved to {}", short_commit(&entry.to)), true),
            // The rest of these two may be a URL with a password.
            "clone" => self.add("clone".into(), false),
            _ if command.starts_with("pull") => self.add("pull".into(), false),
            _ if command.starts_with("merge ") => self.add(command.into(), false),
            _ => self.add(entry.message.clone(), !entry.made_a_commit()),
        }
    }
}

fn kind_and_name(full_name: &[u8]) -> (&'static str, String) {
    let name = full_name.to_str_lossy();
    match (name.strip_prefix(BRANCH_PREFIX), name.strip_prefix(TAG_PREFIX)) {
        (Some(branch), _) => ("branch", branch.into()),
        (_, Some(tag)) => ("tag", tag.into()),
        _ => ("notes", name.trim_start_matches("refs/notes/").into()),
    }
}

/// For a rename and for ckpt's own changes, the refs say more than the reflog does.
fn is_described_by_refs(entry: &ReflogEntry) -> bool {
    entry.message.starts_with("Branch: renamed") || entry.message.starts_with("ckpt: ")
}

fn detached_worktrees(state: &RefsState) -> impl Iterator<Item = &Head> {
    state.worktrees.iter().map(|tree| &tree.head).filter(|head| head.branch.is_none())
}

fn shortened(name: &str) -> &str {
    if is_git_id(name) { short_commit(name) } else { name }
}

/// Such as `rebase (pick): Subject`, or `pull --rebase (finish): returning to refs/heads/main`.
fn is_rebase_step(entry: &ReflogEntry) -> bool {
    let command = entry.message.split(": ").next().unwrap_or_default();
    command.starts_with("rebase") || (command.starts_with("pull") && command.ends_with(')'))
}

fn describe_rebase(newest_first: &[&ReflogEntry]) -> String {
    let onto = newest_first.iter().find_map(|step| step.message.split_once("(start): checkout "));
    match (newest_first.first(), onto) {
        (Some(last), _) if last.message.contains("(abort)") => "rebase aborted".into(),
        (_, Some((_, onto))) => format!("rebase onto {}", shortened(onto)),
        (Some(last), _) if last.message.contains("(finish)") => "rebase finished".into(),
        _ => "rebase continued".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commits::refs::RefsReader;
    use crate::git::GitDirs;
    use crate::model::RefTarget;

    fn on_main_at(commit: &str) -> RefsState {
        let dirs = GitDirs { worktree: "/".into(), own: "/".into(), common: "/".into() };
        let mut state = RefsReader::new(dirs).state;
        state.head = Head { branch: Some("main".into()), head: Some(commit.into()) };
        state.set("refs/heads/main".into(), Some(RefTarget::Object(commit.into())));
        state
    }

    #[test]
    fn one_git_command_is_one_phrase() {
        let cases: [(&[&str], &str); 8] = [
            (&["commit: Fix: all"], "commit: Fix: all"),
            (&["commit (amend): Fix"], "amend: Fix"),
            (&["reset: moving to HEAD~3"], "reset to HEAD~3"),
            (&["merge topic: Fast-forward"], "merge topic"),
            (&["pull https://me:secret@example.com/x: Fast-forward"], "pull"),
            (
                &[
                    "rebase (finish): returning to refs/heads/main",
                    "rebase (pick): A",
                    "rebase (start): checkout next",
                ],
                "rebase onto next",
            ),
            (
                &["commit: E", "commit: D", "commit: C", "commit: B"],
                "commit: E; earlier commit: D; earlier commit: C; 1 more",
            ),
            (&[], "branch main moved"),
        ];
        for (messages, expected) in cases {
            let entry = |message: &&str| ReflogEntry {
                to: "2".into(),
                at: 0,
                message: message.to_string(),
            };
            let moves = messages.iter().map(entry).collect_vec();
            let action = GitAction::between(&on_main_at("1"), &on_main_at("2"), &moves);
            assert_eq!(action.text().unwrap(), expected);
        }
    }

    #[test]
    fn a_fetch_is_no_action() {
        let mut fetched = on_main_at("1");
        fetched.set("refs/remotes/origin/main".into(), Some(RefTarget::Object("2".into())));
        assert_eq!(GitAction::between(&on_main_at("1"), &fetched, &[]).text(), None);
    }
}
