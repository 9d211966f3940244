//! Commits and refs survive any git accident.

mod formats;
mod history;
mod lost_refs;
mod lost_repo;
mod maintenance;
mod remotes;

use crate::sandbox::Sandbox;

/// Shell functions for these tests. `expire` makes git drop all that no ref reaches.
const FUNCTIONS: &str = r#"
commit() { echo "$1" >"$1"; git add "$1"; git commit -qm "$1"; }
expire() { git -c gc.refs/stash.reflogExpire=never reflog expire --expire-unreachable=now --all; git reflog expire --expire=now HEAD; git gc -q --prune=now; }
recover() { ckptctl recover --yes "$@"; }
gone() { ! GIT_NO_LAZY_FETCH=1 git cat-file -e "$1"; }
"#;

impl Sandbox {
    #[track_caller]
    fn git_sh(&self, script: &str) -> String {
        self.sh(&format!("{FUNCTIONS}{script}"))
    }

    /// All that a recovery must bring back of the repo in `dir`, which must pass `git fsck`.
    #[track_caller]
    fn git_facts_in(&self, dir: &str) -> String {
        self.sh(&format!(
            "cd {dir}; export GIT_NO_LAZY_FETCH=1; git fsck --full --no-dangling 2>&1
            git for-each-ref --format='%(refname) %(objectname) %(symref) %(upstream) %(upstream:track)'
            git stash list --format='%H %gs'; git log --format=%H --all; git ls-files -sv; git remote -v
            git status --porcelain=v2 --branch"
        ))
    }

    #[track_caller]
    fn git_facts(&self) -> String {
        self.git_facts_in(".")
    }

    /// The kind and the name of each thing that `recover` would bring back.
    #[track_caller]
    fn lost(&self) -> Vec<String> {
        let reply = self.json("recover --dry-run");
        let describe = |lost: &serde_json::Value| {
            format!("{} {}", lost["kind"].as_str().unwrap(), lost["name"].as_str().unwrap())
        };
        reply["lost"].as_array().unwrap().iter().map(describe).collect()
    }

    /// Makes the repo a clone of `../origin`, which has three commits and a branch `old`.
    fn cloned(clone_flags: &str, origin_script: &str) -> Self {
        let t = Self::empty();
        t.git_sh(&format!(
            "git init -q ../origin; cd ../origin; git config uploadpack.allowFilter true
            git config receive.denyCurrentBranch ignore
            {origin_script}
            commit a; git branch old; mkdir d; commit d/b; echo 2 >a; git commit -qam again
            git clone -q {clone_flags} file://$PWD ../repo"
        ));
        t
    }
}

/// Some of everything that a repo can have.
const BUSY_REPO: &str = r"
git tag light; git tag -am note annotated; git checkout -qb feature/x; commit x; git checkout -q main; commit y
echo s1 >y; git stash -q; echo s2 >y; echo u >untracked; git stash -qu
echo staged >y; git add y; echo edited >y; echo n >new; git add -N new; git update-index --assume-unchanged a
mkdir -p .git/info; echo scratch >>.git/info/exclude; echo ignored >scratch";
