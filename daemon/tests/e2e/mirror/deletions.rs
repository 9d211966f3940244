//! What leaves the mirror, and what never makes anything leave it.

use crate::sandbox::{Sandbox, assert_says, describe};

#[test]
fn the_mirror_follows_retention_and_does_not_grow_without_end() {
    let t = Sandbox::laptop();
    t.configure("retention.max_checkpoints = 2");
    let round = "head -c 100K /dev/urandom >data; ckptctl event pre-deploy; ckptctl prune --yes; ckptctl mirror push";
    for day in 1..=12 {
        t.move_clock(day);
        t.sh(round);
    }
    assert!(t.mirror_size() < 600_000, "{}", t.mirror_size());
    let machines = t.json("mirror status")["machines"].take();
    assert_eq!(machines[0]["projects"][0]["checkpoints"], t.list().len());
    assert_eq!(t.cloned_to("desktop").files(), t.files());
}

#[test]
fn many_small_pushes_leave_few_files() {
    let t = Sandbox::laptop();
    t.sh("for n in $(seq 55); do echo $n >a; save v$n; ckptctl mirror push; done");
    assert!(t.mirror_files("machines/").len() < 30);
    let desktop = t.cloned_to("desktop");
    assert_eq!(desktop.sh("for n in 1 30 55; do ckptctl cat v$n a; done"), "1\n30\n55\n");
}

#[test]
fn a_purge_reaches_the_mirror_at_the_next_push() {
    let t = Sandbox::laptop();
    t.sh("head -c 50K /dev/urandom >kept; echo LEAKED >key; save A");
    t.claude_prompt("s", "The password is hunter2");
    t.sh("ckptctl mirror push; rm key");
    assert!(t.mirror_has("LEAKED") && t.mirror_has("hunter2"));

    let said = t.sh("ckptctl purge key --yes 2>&1");
    assert_says(&said, &["ckptctl mirror push", "Other machines keep"]);
    t.sh("ckptctl mirror push");
    assert!(!t.mirror_has("LEAKED"));
    t.sh("ckptctl purge --text hunter2 --yes; ckptctl mirror push; ckptctl mirror check");
    assert!(!t.mirror_has("hunter2"));
    assert_eq!(t.cloned_to("desktop").paths_of("A"), "a b kept");
}

#[test]
fn a_repo_that_is_excluded_is_not_sent_and_is_taken_out() {
    let t = Sandbox::laptop();
    t.sh("mkdir ../client; echo CONFIDENTIAL >../client/x; ckptctl watch ../client");
    for (setting, is_held) in [("['Client']", false), ("[]", true), ("['client']", false)] {
        t.configure(&format!("mirror.exclude = {setting}"));
        t.sh("ckptctl mirror push");
        assert_eq!([t.mirror_has("CONFIDENTIAL"), t.mirror_has("client")], [is_held; 2]);
    }

    t.configure("mirror.exclude = ['client'");
    assert_says(&t.fails("ckptctl mirror push"), &["config.toml"]);
    assert!(!t.mirror_has("CONFIDENTIAL"));
}

#[test]
fn an_excluded_repo_stays_out_under_a_new_name_and_so_do_its_worktrees() {
    let t = Sandbox::laptop();
    t.configure("mirror.exclude = ['repo', 'Typo']");
    t.sh("save; restore latest --worktree ../kept; restore latest --worktree ../removed
        git worktree remove ../removed; ckptctl daemon restart");
    let pushed = t.json("mirror push");
    assert_eq!(pushed["projects"], 0);
    assert_eq!(pushed["warnings"].as_array().unwrap().len(), 1);
    assert_says(&pushed["warnings"].to_string(), &["`Typo`", "names no repo"]);

    t.sh("cd ..; mv repo renamed; cd renamed; save; ckptctl mirror push");
    assert!(t.mirror_files("machines/").is_empty());

    t.configure("mirror.excludes = ['repo']");
    assert_says(&t.fails("ckptctl mirror push"), &["`exclude` under [mirror]"]);
}

#[test]
fn a_store_that_is_wiped_or_put_back_from_a_backup_deletes_nothing() {
    let t = Sandbox::laptop();
    t.sh("save early; ckptctl mirror push; ckptctl daemon stop; cp $CKPT_HOME/ckpt.db ../backup
        echo precious >a; save precious; ckptctl mirror push; echo later >a");
    for accident in ["cp ../backup $CKPT_HOME/ckpt.db", "rm $CKPT_HOME/ckpt.db*"] {
        let before = describe(&t.mirror_dir());
        t.sh(&format!(
            "ckptctl daemon stop; {accident}; ckptctl mirror push; save; ckptctl mirror push"
        ));
        let after = describe(&t.mirror_dir());
        assert!(before.iter().all(|(file, content)| after.get(file) == Some(content)));
        assert_eq!(t.sh("ckptctl mirror pull >&2; ckptctl cat precious a"), "precious\n");
    }
}

#[test]
fn a_project_whose_directory_was_deleted_stays_in_the_mirror() {
    let t = Sandbox::laptop();
    t.sh("echo 2 >a; ckptctl mirror push");
    let files = t.files();
    t.sh("cd ..; rm -rf repo; ckptctl mirror push");
    assert_eq!(t.cloned_to("desktop").files(), files);
}
