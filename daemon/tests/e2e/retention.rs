//! Pruning.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says, strings, wait_for};

#[test]
fn a_broken_rule_prunes_nothing_and_age_spares_what_matters() {
    let t = Sandbox::new();
    t.sh("n=0; for kind in auto tests-passing tests-passing auto auto auto; do n=$((n+1)); echo $n >a; ckptctl event $kind; done; ckptctl pin latest~2");
    t.configure("retention.max_agee = '1s'");
    t.move_clock(365);
    assert_says(&t.fails("ckptctl prune --yes"), &["line 2", "max_agee", "Did you mean `max_age`"]);
    assert_eq!(t.list().len(), 6);

    t.configure("");
    let plan = t.json("prune --dry-run");
    assert_eq!(
        strings(&plan["checkpoints"], "reason"),
        ["newest-of-kind", "too-old", "pinned", "newest-of-kind", "too-old", "too-old"]
    );
    assert_says(&t.sh("ckptctl prune --dry-run"), &["older than max_age", "pinned"]);
    t.sh("ckptctl prune --yes");
    let (ids, left) = (strings(&t.list().into(), "id"), t.list());
    assert_eq!(
        ids.iter().map(|id| t.sh(&format!("ckptctl cat {id} a"))).collect::<String>(),
        "6\n4\n3\n"
    );
    assert!(left[0]["parent"] == ids[1] && left[2]["parent"].is_null());
}

#[test]
fn the_timer_prunes_but_keeps_the_state_before_a_mass_deletion() {
    let t = Sandbox::new();
    t.sh("touch $(seq 100); ckptctl watch; rm $(seq 50); ckptctl event auto; rm $(seq 51 100); for n in 1 2 3; do echo $n >a; ckptctl event auto; done");
    t.configure("retention.interval = '50ms'\nretention.max_auto = 1");
    wait_for("the timer", || {
        t.json("list --kind auto")["checkpoints"].as_array().unwrap().len() == 2
    });
    assert_eq!(t.files_of("latest~2").len(), 102);
}

#[test]
fn a_missing_repo_is_not_pruned_for_thirty_days() {
    let t = Sandbox::new();
    t.sh("ckptctl watch; echo 2 >a; ckptctl event auto; rm -rf ../repo");
    assert_says(&t.sh("ckptctl status"), &["missing", "is gone"]);
    t.move_clock(29);
    assert_eq!(
        strings(&t.json("prune --all-repos --yes")["checkpoints"], "reason"),
        ["root-missing"; 2]
    );
    t.move_clock(31);
    assert_eq!(
        strings(&t.json("prune --all-repos --yes")["checkpoints"], "reason"),
        ["newest-of-kind", "too-old"]
    );
}

#[test]
fn the_store_returns_under_its_cap_and_git_does_not_grow() {
    const CAP: u64 = 20 << 20;
    let t = Sandbox::new();
    t.configure("retention.max_store_size = '20MiB'");
    let git_size = t.sh("du -s .git");
    t.sh("head -c 2000000 /dev/urandom >db; ckptctl event pre-deploy; cp db ../first; ckptctl event pre-deploy -m again
          for i in $(seq 40); do head -c 2000000 /dev/urandom >db; ckptctl event auto; done");
    t.sh("ckptctl prune --yes");
    assert_eq!(t.list().len(), 42, "the last hour stays, whatever it takes");
    t.move_clock(1);
    t.sh("ckptctl prune --yes");
    wait_for("the store to shrink", || {
        t.json("status")["store_bytes"].as_u64().unwrap() <= CAP
            && t.store_size() <= CAP + (9 << 20)
    });
    t.sh("ckptctl cat latest db | cmp - db; ckptctl cat pre-deploy~1 db | cmp - ../first");
    assert_eq!(t.sh("du -s .git"), git_size);
    assert!(t.list().len() > 5, "it drops no more than it must");
}

#[test]
fn what_must_be_kept_may_exceed_the_cap_and_status_says_so() {
    let t = Sandbox::new();
    t.configure("retention.max_store_size = '1MiB'");
    t.sh("head -c 3000000 /dev/urandom >db; save big; rm db; save small");
    assert_says(
        &t.sh("ckptctl prune --yes; ckptctl status"),
        &["what must be kept takes", "Problems:", "/repo, where db is the largest file"],
    );
    assert_says(&t.fails("ckptctl pin big; ckptctl delete big --yes"), &["is pinned", "unpin"]);
    t.sh("ckptctl unpin big; ckptctl delete big --yes");
    wait_for("the space to be returned", || t.store_size() < 1 << 20);
}

#[test]
fn saves_that_race_with_sweeps_lose_nothing() {
    let t = Sandbox::new();
    // The same few contents keep becoming garbage and being needed again.
    t.sh("ckptctl watch; (while [ ! -e ../done ]; do ckptctl prune --yes; done) >/dev/null & trap 'touch ../done; wait' EXIT
          for i in $(seq 40); do echo $((i % 3)) >a; save S; test $(ckptctl cat S a) = $((i % 3)); ckptctl delete S --yes; done");
    assert_eq!(t.json("status")["problems"], json!([]));
}

#[test]
fn a_repos_limits_outlive_their_file_by_a_week() {
    let t = Sandbox::new();
    t.configure("retention.max_checkpoints = 1\nretention.max_age = '1y'");
    t.sh("echo 'retention.max_checkpoints = 9' >.ckpt.toml; for n in 1 2 3; do ckptctl event pre-deploy -m $n; done; git clean -qf; save; ckptctl prune -y");
    assert_eq!(t.list().len(), 4);
    t.move_clock(8);
    t.sh("ckptctl prune -y");
    assert_eq!(t.list().len(), 2);
}

#[test]
fn a_session_can_be_reverted_after_any_thinning_until_it_is_too_old() {
    let t = Sandbox::watched();
    t.configure("retention.max_auto = 1\nretention.max_checkpoints = 1");
    for session in ["s1", "s2", "s3"] {
        t.claude(session, "UserPromptSubmit", json!({"prompt": "Add a file"}));
        t.claude_runs(session, "edit", &format!("echo 1 >{session}"));
        t.claude(session, "SessionEnd", json!({}));
        t.sh(&format!("for n in 1 2 3; do echo {session}$n >b; ckptctl run -- true; done"));
    }
    t.sh("ckptctl prune --yes; ckptctl revert --session s2 --yes");
    assert_eq!(["s1", "s2", "s3"].map(|file| t.has(file)), [true, false, true]);

    t.move_clock(8);
    t.sh("ckptctl prune --yes");
    assert_says(&t.fails("ckptctl revert --session s1 --yes"), &["`s1` was pruned"]);
}

#[test]
fn a_session_that_no_checkpoint_names_can_still_be_reverted() {
    let t = Sandbox::watched();
    t.configure("retention.max_auto = 1\nretention.max_checkpoints = 1");
    // The save takes the call's edit, so the call makes no checkpoint of its own.
    t.claude_runs("s1", "edit", "echo 1 >mine; ckptctl save");
    t.claude("s1", "SessionEnd", json!({}));
    t.sh("echo 2 >theirs");
    t.claude("s2", "SessionEnd", json!({}));
    t.sh("ckptctl prune --yes");
    assert!(t.list().iter().all(|checkpoint| checkpoint["session"] != "s1"));

    t.sh("ckptctl prune --yes; ckptctl revert --session s1 --yes");
    assert_eq!(["mine", "theirs"].map(|file| t.has(file)), [false, true]);
}

#[test]
fn both_ends_of_a_turn_and_the_start_of_an_open_call_outlast_thinning() {
    let t = Sandbox::watched();
    t.configure("retention.max_auto = 1");
    let edit = |text: &str| t.sh(&format!("echo {text} >a; ckptctl event auto"));
    edit("start");
    t.claude("s1", "UserPromptSubmit", json!({"prompt": "Think"}));
    edit("middle");
    edit("end");
    t.claude("s1", "Stop", json!({}));
    edit("call");
    t.claude("s2", "PreToolUse", json!({"tool_name": "Bash", "tool_input": {"command": "make"}}));
    edit("during");
    edit("now");
    t.sh("ckptctl prune --yes");
    assert_eq!(t.every_version("a"), ["now", "call", "end", "start"]);
}

#[test]
fn the_last_good_settings_outlast_a_typo_and_a_restart() {
    for file in ["$CKPT_HOME/config.toml", ".ckpt.toml"] {
        let t = Sandbox::new();
        t.sh(&format!(
            "echo 'capture.exclude = [\"secret\"]' >>{file}; echo hush >secret; save
             echo 'retention.max_agee = 1' >>{file}; ckptctl daemon restart; save"
        ));
        assert_eq!(t.every_version("secret"), [""; 0], "{file}");
    }
}
