//! Every configuration key, and what a repo's `.ckpt.toml` may do with it.

use super::Config;
use super::value::Slot;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RepoMay {
    Set,
    Lower,
    Raise,
    /// Set it to a path inside the repo.
    KeepInside,
    NotSet,
}

pub(super) struct Key {
    pub name: &'static str,
    pub repo_may: RepoMay,
    pub slot: fn(&mut Config) -> Slot<'_>,
    pub about: &'static str,
}

macro_rules! keys {
    ($($section:ident . $field:ident : $slot:ident, $repo_may:ident, $about:literal;)*) => {
        &[$(Key {
            name: concat!(stringify!($section), ".", stringify!($field)),
            repo_may: RepoMay::$repo_may,
            slot: |config| Slot::$slot(&mut config.$section.$field),
            about: $about,
        }),*]
    };
}

pub(super) const KEYS: &[Key] = keys! {
    capture.max_file_size: Size, Lower, "Larger files are listed as skipped.";
    capture.max_files: Count, Lower, "A repo with more files is refused.";
    capture.max_git_size: SizeOrZero, Lower, "The most of a git history that is copied; 0 saves no commits.";
    capture.exclude: List, Set, "Patterns never captured, even if tracked.";
    capture.rescue: List, Set, "Ignored files worth keeping, up to 1 MiB each.";
    capture.context_files: Paths, Set, "Files captured and restored even if ignored.";
    capture.env: List, NotSet, "Environment variables recorded with a save.";
    capture.watcher: Watcher, Set, "auto; walk to check every file at each save; poll to use no events.";
    capture.max_watches: Count, Lower, "Directories watched per repo before it is polled instead.";
    capture.poll_interval: Duration, Raise, "How often a polled repo is walked.";
    capture.rescan_interval: Duration, Raise, "How often a watched repo is walked anyway.";
    triggers.settle: Duration, Set, "How long edits must pause before an auto checkpoint.";
    triggers.settle_max: Duration, Set, "The longest wait for such a pause.";
    triggers.refactor_files: Count, Set, "Files in one burst that make it a refactor; 0 turns this off.";
    triggers.session_idle: Duration, Set, "Idle time after edits that ends a session.";
    triggers.auto_watch: Flag, NotSet, "Whether an event in a new git repo starts watching it, and a watched repo's new worktrees are watched.";
    triggers.test_markers: List, Set, "More places where test reports appear.";
    triggers.test_commands: List, Set, "More commands that run tests.";
    triggers.refactor_commands: List, Set, "More commands that are sweeping or destructive.";
    triggers.deploy_commands: List, Set, "More commands that push or deploy.";
    retention.interval: Duration, NotSet, "How often checkpoints are pruned.";
    retention.max_checkpoints: Count, Raise, "Checkpoints kept of each kind other than auto, per repo.";
    retention.max_auto: Count, Raise, "Auto checkpoints kept per repo.";
    retention.max_age: Duration, Raise, "Older checkpoints are pruned.";
    retention.keep_verified: Flag, Raise, "Exempts verified checkpoints from the limits.";
    retention.keep_named: Flag, Raise, "Exempts manual checkpoints from the limits.";
    retention.max_store_size: Size, NotSet, "The cap on the store, for all repos together.";
    sessions.transcripts: Flag, Lower, "Whether agents' conversations are kept, so that `rewind` can fork them.";
    notes.reading_room: Dir, KeepInside, "Where notes in the library format go, under checkpoints/.";
    notes.memory_pointer: Flag, NotSet, "Whether writing a note leaves a pointer in Claude Code's memory.";
    tracker.provider: Provider, Set, "github, jira, linear or none. A repo's setting applies only if you have set one too.";
    tracker.project: Text, Set, "GitHub's OWNER/REPO (from origin unless given), Jira's project key or Linear's team key.";
    tracker.issue_type: Text, Set, "The type of a new Jira issue.";
    tracker.done_state: Text, Set, "The state that closing moves a Jira or Linear ticket to, if there are several.";
    tracker.github_url: Text, NotSet, "The URL of GitHub's API.";
    tracker.jira_url: Text, NotSet, "Your Jira site, such as https://NAME.atlassian.net.";
    tracker.linear_url: Text, NotSet, "The URL of Linear's API.";
    tracker.timeout: Duration, NotSet, "How long a tracker has to answer.";
    mirror.secrets: Flag, NotSet, "Whether rescued files, such as .env, and agents' conversations go to the mirror.";
    mirror.exclude: List, NotSet, "Repos that stay out of the mirror: their names, their ids, or directories that hold them.";
    mirror.machine: Text, NotSet, "What other machines call this one. The default is its host name.";
    mirror.endpoint: Text, NotSet, "The URL of an S3-compatible service, if it is not Amazon's.";
    mirror.region: Text, NotSet, "The bucket's region.";
    mirror.access_key_id: Text, NotSet, "The id of the key for the bucket.";
    mirror.secret_access_key: Secret, NotSet, "That key's secret.";
    mirror.timeout: Duration, NotSet, "How long the bucket's server has to answer. Each 2 MB of a file get as long again.";
};
