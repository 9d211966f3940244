//! What a checkpoint holds, and what it costs to make one.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says, describe, strings, wait_for};

#[test]
fn every_watcher_captures_bytes_modes_links_and_empty_directories() {
    for (choice, mode) in [
        ("auto", if cfg!(target_os = "linux") { "events" } else { "walk" }),
        ("walk", "walk"),
        ("poll", "poll"),
    ] {
        let t = Sandbox::new();
        t.configure(&format!("capture.watcher = '{choice}'"));
        t.sh("ckptctl watch; mkdir -p d/e/empty; printf 'x\\0y' >d/e/bin; chmod 751 d/e/bin; chmod 700 d; ln -s nowhere link; : >nil
              head -c 3000000 /dev/urandom >large; save A");
        assert_eq!(t.files_of("A"), t.files());
        t.sh("mv d moved; echo 2 >moved/e/bin; rm large; mkdir d; save B; echo 3 >moved/e/empty/new; save C");
        assert_eq!(t.files_of("C"), t.files());
        assert_eq!(t.repo_status()["watcher"], mode);
    }
}

#[test]
fn an_unreadable_path_is_skipped_and_left_alone() {
    let t = Sandbox::as_ordinary_user();
    t.sh("echo s >p; mkdir q; chmod 000 p q; mkfifo pipe; echo 2 >a; save A; echo 3 >a");
    assert_eq!(
        t.json("show A")["skipped"],
        json!([{"path": "p", "reason": "unreadable"}, {"path": "pipe", "reason": "special-file"}, {"path": "q", "reason": "unreadable"}])
    );
    assert_says(&t.sh("restore A"), &["Left alone:", "p: unreadable"]);
    assert_eq!(t.read("a"), "2");
    assert_eq!(
        t.sh("chmod 700 p q; echo r >q/r; save B >/dev/null; ckptctl cat B p; ckptctl cat B q/r"),
        "s\nr\n"
    );
    assert_says(
        &t.fails("echo t >p; chmod 000 p; restore B"),
        &["p is in the way", "nothing was changed"],
    );
}

#[test]
fn the_users_global_ignore_file_applies_and_why_names_a_rule() {
    let t = Sandbox::new();
    t.sh(r"printf '\357\273\277*.log\r\nbuild/\r\n' >.gitignore; mkdir build; touch build/out global.bak; save A
           echo '*.bak' >~/ignore; git config --global core.excludesFile ~/ignore; save B");
    assert!(t.paths_of("A").contains("global.bak") && !t.paths_of("B").contains("global.bak"));
    assert_says(
        &t.sh("ckptctl why build/out"),
        &["not protected", "`build/` in .gitignore, line 2", "build/**"],
    );
}

#[test]
fn caches_excluded_paths_and_our_own_directory_are_left_out() {
    let mut t = Sandbox::new();
    t.ckpt_home = t.repo.join("state");
    t.sh("mkdir -p state node_modules/m venv cache; touch node_modules/m/i venv/pyvenv.cfg venv/lib cache/CACHEDIR.TAG cache/kept
          git add cache/kept; echo 'capture.exclude = [\"b\"]' >.ckpt.toml; save A");
    assert_eq!(t.paths_of("A"), ".ckpt.toml a cache cache/kept");
    assert_eq!(
        strings(&t.json("show A")["left_out"], "path"),
        ["cache", "node_modules", "state", "venv"]
    );
    t.sh("rm venv/pyvenv.cfg; save B; restore A");
    assert!(t.paths_of("B").ends_with("venv/lib"));
    assert!(["b", "venv/lib", "node_modules/m/i", "state/ckpt.db"].iter().all(|path| t.has(path)));
}

#[test]
fn rescued_files_survive_a_clean() {
    let t = Sandbox::new();
    t.sh(r"printf '.env\nnotes/\n' >.gitignore; echo K=1 >.env; mkdir notes; echo n >notes/n; save A");
    assert_says(&t.sh("ckptctl why notes/n"), &["not protected", r#"rescue = ["notes/**"]"#]);

    t.configure("capture.rescue = ['notes/**']");
    t.sh("save B; git clean -qfdx; restore B");
    assert_eq!([t.read(".env"), t.read("notes/n")], ["K=1", "n"]);
}

#[test]
fn a_rescued_file_is_overwritten_or_shown_only_when_named() {
    let t = Sandbox::new();
    t.sh("echo '.env*' >.gitignore; echo K=old >.env; save A; echo K=new >.env; echo later >.env.later; echo 2 >a");
    for command in ["diff A", "diff A --json", "diff A -- ."] {
        let output = t.sh(&format!("ckptctl {command}"));
        assert!(output.contains(".env") && !output.contains("K="), "{output}");
    }
    assert_says(&t.sh("ckptctl diff A -- .env"), &["-K=old", "+K=new"]);
    t.sh("restore A");
    assert_eq!([t.read("a"), t.read(".env"), t.read(".env.later")], ["a", "K=new", "later"]);
    t.sh("restore A -- .env");
    assert_eq!(t.read(".env"), "K=old");
}

#[test]
fn context_files_are_made_to_match_even_if_ignored() {
    let t = Sandbox::new();
    let file = ".claude/tasks/context_session_latest.md";
    t.sh(&format!("echo .claude >.gitignore; save A; mkdir -p .claude/tasks; echo 1 >{file}; echo o >.claude/other; save B; echo 2 >{file}; restore B"));
    assert_eq!(t.read(file), "1");
    t.sh("restore A");
    assert!(!t.has(file) && t.has(".claude/other"));
}

#[test]
fn nested_repos_and_submodules_return_with_their_git_untouched() {
    let t = Sandbox::new();
    t.sh("git init -q ../lib; echo 1 >../lib/x; git -C ../lib add x; git -C ../lib commit -qm x; git submodule -q add ../lib sub; echo dirty >sub/x
          echo '*.outer' >.gitignore; for d in fe be; do git init -q $d; echo 1 >$d/x; done; echo skip >fe/.gitignore; touch fe/skip fe/kept.outer; save A");
    assert_eq!(strings(&t.json("show A")["nested_repos"], "path"), ["be", "fe", "sub"]);
    assert!(t.paths_of("A").contains("fe/kept.outer") && !t.paths_of("A").contains("fe/skip"));
    let git_dirs = || ["fe/.git", "be/.git", ".git/modules"].map(|dir| describe(&t.repo.join(dir)));
    let (files, git) = (t.files(), git_dirs());
    t.sh("rm fe/x; echo 2 >be/x; echo 2 >sub/x; restore A");
    assert_eq!((t.files(), git_dirs()), (files, git));

    let output = t.sh("git -C sub checkout -qb other; echo 3 >sub/x; git init -q late; echo 1 >late/x; rm -rf fe; restore A");
    assert_says(
        &output,
        &[
            "sub: a nested repo that is now on another branch",
            "late: a nested repo that the checkpoint does not have",
        ],
    );
    assert_eq!([t.read("sub/x"), t.read("late/x"), t.read("fe/x")], ["3", "1", "1"]);
}

#[test]
fn a_save_reads_only_what_changed_and_a_restart_reads_nothing() {
    let t = Sandbox::new();
    for n in 0..35_000 {
        let dir = t.repo.join(format!("d{}", n % 200));
        std::fs::create_dir_all(&dir).unwrap();
        std::fs::write(dir.join(n.to_string()), "same").unwrap();
    }
    let reads = || t.repo_status()["files_read"].as_u64().unwrap();
    // A file that is read within a clock tick of its last write is read again at the next walk.
    let settle = || {
        wait_for("a walk that reads nothing", || {
            let before = reads();
            t.sh("save --rescan");
            reads() == before
        })
    };
    t.sh("save A");
    settle();
    let before = reads();
    assert_eq!(t.json("save B $(echo 2 >a)")["files_changed"], 1);
    assert_eq!(reads(), before + 1);

    t.sh("echo 3 >a; save; ckptctl daemon restart; save C");
    assert_eq!(reads(), 0);
    t.sh("ckptctl daemon stop; cp -p d0/0 ../stamp; printf edit >d0/0; touch -r ../stamp d0/0; save D");
    assert_eq!((t.sh("ckptctl cat D d0/0").as_str(), reads()), ("edit", 1));
    assert_eq!(
        t.sh("printf more >d0/0; touch -r ../stamp d0/0; save E >/dev/null; ckptctl cat E d0/0"),
        "more"
    );
}

#[test]
fn no_filter_runs_and_no_line_ending_changes() {
    let t = Sandbox::new();
    t.sh(r#"git config core.autocrlf true; printf '* text=auto\n*.lfs filter=lfs\n' >.gitattributes
            for way in clean smudge; do git config filter.lfs.$way "echo ran >>$HOME/filter.log; echo pointer"; done
            printf 'x\r\ny\n' >m; head -c 2000000 /dev/urandom >big.lfs; git add . 2>/dev/null; rm ~/filter.log; save A"#);
    let (files, before) = (t.files(), t.repo_status()["files_read"].as_u64().unwrap());
    t.sh("echo 2 >a; save B");
    assert!(!cfg!(target_os = "linux") || t.repo_status()["files_read"] == before + 1);
    t.sh("git add a 2>/dev/null; rm -f m big.lfs ~/filter.log; restore A; test ! -e ~/filter.log");
    assert_eq!(t.files(), files);
}

#[test]
#[cfg(target_os = "linux")]
fn ignored_directories_take_no_watches_and_a_spent_budget_means_polling() {
    let t = Sandbox::new();
    t.configure("capture.watcher = 'auto'");
    for n in 0..2000 {
        std::fs::create_dir_all(t.repo.join(format!("node_modules/{n}"))).unwrap();
    }
    t.sh("echo node_modules >.gitignore; mkdir -p src/deep; ckptctl watch");
    assert_eq!(t.repo_status()["watches"], 3);
    t.sh("echo src >>.gitignore; save");
    assert_eq!(t.repo_status()["watches"], 1);

    t.configure(
        "capture.watcher = 'auto'\ncapture.max_watches = 2\ncapture.poll_interval = '20ms'",
    );
    t.sh("rm .gitignore; save; echo polled >src/deep/x");
    assert_says(&t.sh("ckptctl status"), &["watched by polling", "capture.max_watches"]);
    wait_for("the polled edit", || t.attempt("ckptctl cat latest src/deep/x").1 == "polled\n");
}

#[test]
fn a_file_that_never_stops_changing_is_saved_all_the_same() {
    let t = Sandbox::new();
    t.sh("head -c 4000000 /dev/zero >busy; ckptctl watch");
    let mut writer = t.script("while :; do echo line >>busy; done").spawn().unwrap();
    let mut saved = json!({});
    wait_for("a save that flags it", || {
        saved = t.json("save");
        saved["unstable"] != json!([])
    });
    writer.kill().unwrap();
    writer.wait().unwrap();
    assert_eq!(saved["unstable"], json!([{"path": "busy"}]));
    assert_eq!(t.json("save Z")["unstable"], json!([]));
    t.sh("ckptctl cat Z busy | cmp - busy");
}

#[test]
fn only_allowed_variables_are_recorded() {
    let t = Sandbox::new();
    let save = "STAGE=dev TOKEN=secret ckptctl --json save";
    let env = || serde_json::from_str::<serde_json::Value>(&t.sh(save)).unwrap()["env"].clone();
    t.sh("echo 'capture.env = [\"TOKEN\"]' >.ckpt.toml");
    assert_eq!(env(), json!({}));
    t.configure("capture.env = ['STAGE', 'UNSET']");
    assert_eq!(env(), json!({"STAGE": "dev"}));
}

#[test]
fn an_empty_dot_git_makes_no_nested_repo_until_git_fills_it() {
    let t = Sandbox::new();
    t.sh("echo '*.key' >.gitignore; mkdir d; echo 1 >d/f; save A; mkdir d/.git; echo hush >d/id.key; echo 2 >d/f; save B; restore A");
    assert_eq!([t.paths_of("B"), t.read("d/f")], [".gitignore a b d d/f", "1"]);
    t.sh("git init -q d; save C");
    assert_eq!(t.json("show C")["nested_repos"][0]["path"], "d");
}
