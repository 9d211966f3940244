//! Git's destructive commands. Every commit that a checkpoint saw can be recovered.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::Model;

/// `$N` is new every time.
const ACCIDENTS: [&str; 12] = [
    "git add -A; git commit -q --allow-empty -m $N",
    "git commit -q --amend --allow-empty -m $N",
    "git reset -q --hard HEAD~",
    "git reset -q HEAD~2",
    "git reset -q --soft $(git commit-tree -m $N $(git write-tree))",
    "git branch -f side $(git commit-tree -p HEAD -m $N $(git write-tree)); git tag -am $N tag$N side",
    "git checkout -q --detach; git commit -q --allow-empty -m $N || true; git checkout -q main",
    "GIT_COMMITTER_NAME=$N git rebase -q --force-rebase HEAD~ || git rebase --abort",
    "git stash push -qm $N",
    "git stash drop -q || git stash clear",
    "git for-each-ref --format='delete %(refname)' | grep -v heads/main | git update-ref --stdin",
    EXPIRE,
];
/// A checkout or a rebase can stop halfway, because the busy file has changed meanwhile.
const RETURN_TO_MAIN: &str = "git symbolic-ref -q HEAD || { git rebase --quit || true; git symbolic-ref HEAD refs/heads/main; }";
const EXPIRE: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";
/// Each line has a commit and its parents. The parents come before their children.
const HISTORY: &str = "git rev-list --parents --topo-order --reverse --glob=heads --glob=tags $(git stash list --format=%H)";

#[derive(Default)]
pub struct Commits {
    /// The history at each of the model's own saves, by checkpoint id.
    seen: HashMap<String, String>,
    purged: HashSet<String>,
}

impl Commits {
    pub fn note_purge(&mut self, reply: &Value) {
        self.purged.extend(crate::sandbox::strings(&reply["commits"], "commit"));
    }

    /// The commits of a history that neither were purged nor descend from one that was.
    fn unpurged<'a>(&self, history: &'a str) -> Vec<&'a str> {
        let mut tainted: HashSet<&str> = self.purged.iter().map(String::as_str).collect();
        let mut clean = Vec::new();
        for line in history.lines() {
            let commit = line.split(' ').next().unwrap();
            if line.split(' ').any(|id| tainted.contains(id)) {
                tainted.insert(commit);
            } else {
                clean.push(commit);
            }
        }
        clean
    }
}

impl Model {
    pub fn note_commits(&mut self, checkpoint: &str) {
        self.commits.seen.insert(checkpoint.into(), self.t.sh(HISTORY));
    }

    /// Whether a purge has dropped the commit that this checkpoint was at, or an ancestor of it.
    pub fn has_a_purged_head(&self, id: &str) -> bool {
        let checkpoint = self.checkpoints().into_iter().find(|it| it["id"] == id).unwrap();
        let (head, history) = (checkpoint["git"]["head"].as_str().unwrap(), &self.commits.seen[id]);
        history.contains(head) && !self.commits.unpurged(history).contains(&head)
    }

    pub fn have_a_git_accident(&mut self) {
        let accident = ACCIDENTS[self.random.usize(..ACCIDENTS.len())];
        self.trail.push(accident.into());
        self.t.attempt(&format!("N=n{}; {accident}", self.trail.len()));
        self.t.sh(RETURN_TO_MAIN);
    }

    pub fn recover_every_commit(&mut self) {
        let (files, refs) =
            (self.files(), self.t.sh(&format!("{EXPIRE}; git for-each-ref refs/heads refs/tags")));
        let reply = self.t.post("recover", json!({})).unwrap();
        let refs_after = self.t.sh("git fsck --no-dangling; git for-each-ref");
        assert!(refs.lines().all(|line| refs_after.contains(line)), "a ref was moved");
        assert_eq!(self.files(), files);

        let checkpoints = self.checkpoints();
        self.commits.seen.retain(|id, _| checkpoints.iter().any(|kept| kept["id"] == **id));
        let reachable = self.t.sh(HISTORY);
        for (id, history) in &self.commits.seen {
            for commit in self.commits.unpurged(history) {
                assert!(reachable.contains(commit), "{commit} of {id} is lost: {reply}");
            }
        }
    }

    pub fn lose_the_git_directory(&mut self) {
        // An expired reflog leaves a stash that only the ref names. A rebuild lists it again.
        let facts = "git for-each-ref refs/heads refs/tags refs/stash; git ls-files -s
            (git for-each-ref --format='%(objectname)' refs/stash; git stash list --format=%H) | uniq";
        self.save();
        let (before, history) = (self.t.sh(facts), self.t.sh(HISTORY));
        self.t.sh("rm -rf ../old.git; mv .git ../old.git");
        let recovered = self.t.post("recover", json!({}));
        if self.commits.unpurged(&history).len() < history.lines().count() {
            self.t.sh("rm -rf .git; mv ../old.git .git");
        } else {
            assert_eq!(recovered.unwrap()["left_out"], json!([]));
            assert_eq!(self.t.sh(&format!("git fsck --no-dangling; {facts}")), before);
        }
    }
}
