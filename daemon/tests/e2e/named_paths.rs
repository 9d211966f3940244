//! Paths that reach a file through a symlink, or in another case or Unicode form.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says, strings};

/// Checkpoint A holds `docs/real.md` and `docs/deep/x`, each as `1`, and links to both.
fn with_links() -> Sandbox {
    let t = Sandbox::watched();
    t.sh("mkdir -p docs/deep; echo 1 >docs/real.md; echo 1 >docs/deep/x
        ln -s docs/real.md link.md; ln -s docs/deep linkdir; save A");
    t
}

fn agent_writes(t: &Sandbox, file: &str, effect: &str) {
    let call = json!({"tool_name": "Write", "tool_input": {"file_path": t.repo.join(file)}});
    t.claude("s", "PreToolUse", call.clone());
    t.sh(effect);
    t.claude("s", "PostToolUse", call);
}

#[test]
fn an_agents_write_through_a_link_is_attributed_to_the_target() {
    for (named, real) in [
        ("link.md", "docs/real.md"),
        ("linkdir/x", "docs/deep/x"),
        ("linkdir/../real.md", "docs/real.md"),
    ] {
        let t = with_links();
        agent_writes(&t, named, &format!("echo 2 >{named}"));
        assert_eq!(t.json("sessions s")["journal"][0]["file"], real);
        let version = &t.json(&format!("log {real}"))["versions"][0];
        assert!(version["agent"] == "claude" && version["doubt"].is_null(), "{version}");
        t.sh("ckptctl revert --session s --yes");
        assert_eq!(t.read(real), "1");
    }
}

#[test]
fn a_tool_that_replaces_a_link_has_written_the_link() {
    let t = with_links();
    agent_writes(&t, "link.md", "rm link.md; echo 2 >link.md");
    t.sh("ckptctl revert --session s --yes");
    assert_eq!(t.sh("readlink link.md"), "docs/real.md\n");
}

#[test]
fn every_command_reaches_a_file_through_a_linked_directory() {
    let t = with_links();
    t.sh("echo 2 >docs/deep/x; save B");
    assert_eq!(t.sh("ckptctl cat A linkdir/x"), "1\n");
    assert_eq!(t.json("log linkdir/x")["versions"].as_array().unwrap().len(), 2);
    for command in [
        "diff A -- linkdir/x",
        "why linkdir/x",
        "restore A --dry-run -- linkdir/x",
        "revert B --dry-run -- linkdir/x",
        "purge linkdir/x --dry-run",
    ] {
        assert_says(&t.sh(&format!("ckptctl {command}")), &["docs/deep/x"]);
    }
}

#[test]
fn a_link_reaches_a_directory_that_has_been_deleted() {
    let t = with_links();
    t.sh("rm -r docs; save; restore A -- linkdir/x");
    assert_eq!(t.read("docs/deep/x"), "1");
}

#[test]
fn dots_after_a_link_lead_to_the_directory_above_its_target() {
    let t = with_links();
    t.sh("echo top >real.md; save B; echo 2 >real.md; echo 2 >docs/real.md");
    t.sh("restore B -- linkdir/../real.md");
    assert_eq!([t.read("docs/real.md"), t.read("real.md")], ["1", "2"]);
}

#[test]
fn a_name_that_the_history_holds_is_not_followed() {
    let t = with_links();
    t.sh("mkdir old; echo old >old/x; save B; rm -r old; ln -s docs/deep old; save; restore B -- old/x");
    assert_eq!(t.sh("test ! -L old; cat old/x docs/deep/x"), "old\n1\n");
}

#[test]
fn a_path_through_a_link_that_leaves_the_repo_is_refused() {
    let t = Sandbox::new();
    t.sh("mkdir ../outside; echo 1 >../outside/x; ln -s ../outside out; save A");
    assert_says(&t.fails("restore A -- out/x"), &["outside/x is outside the repo"]);
}

#[test]
fn another_case_or_unicode_form_reaches_a_deleted_file() {
    let t = Sandbox::new();
    t.sh("mkdir Docs; echo 1 >Docs/Caf\u{e9}; save A; rm -r Docs; save");
    assert_eq!(t.sh("ckptctl cat A docs/cafe\u{301}"), "1\n");
    t.sh("restore A -- DOCS/CAFE\u{301}");
    assert_eq!(t.read("Docs/Caf\u{e9}"), "1");
}

#[test]
fn another_case_reaches_a_file_that_no_checkpoint_holds() {
    let t = Sandbox::new();
    t.sh("echo Build.log >.gitignore; touch Build.log; save");
    assert_says(&t.attempt("ckptctl why build.LOG").1, &["Build.log is not protected"]);
}

#[test]
fn an_exact_name_wins_and_several_matches_are_listed() {
    let t = Sandbox::new();
    t.sh("echo 1 >Notes; save A; rm Notes; save; echo 2 >NOTES; save B; rm NOTES; save");
    assert_eq!(t.sh("ckptctl cat A Notes; ckptctl cat B NOTES"), "1\n2\n");
    assert_says(&t.fails("ckptctl log notes"), &["notes could be NOTES or Notes"]);
}

#[test]
fn restoring_an_unchanged_link_restores_its_target() {
    let t = with_links();
    t.sh("echo 2 >link.md; echo 2 >linkdir/x; restore A -- link.md linkdir");
    assert_eq!([t.read("docs/real.md"), t.read("docs/deep/x")], ["1", "1"]);
}

#[test]
fn restoring_a_changed_link_restores_only_the_link() {
    let t = with_links();
    t.sh("echo 2 >docs/real.md; echo 2 >a; ln -sf a link.md");
    let reply = t.json("restore A --yes -- link.md");
    assert_eq!(strings(&reply["plan"]["changes"], "path"), ["link.md"]);
}

#[test]
fn restoring_a_link_names_a_target_that_is_not_saved() {
    let t = Sandbox::new();
    t.sh("echo 1 >../elsewhere; ln -s ../elsewhere link; save A; echo 2 >link");
    assert_says(&t.sh("restore A -- link 2>&1"), &["was not restored", "/elsewhere"]);
}

#[test]
fn purging_a_link_names_its_target() {
    for prepare in [":", "rm link.md; save"] {
        let t = with_links();
        t.sh(prepare);
        let said = t.sh("ckptctl purge link.md --yes 2>&1");
        assert_says(&said, &["only the link is erased", "until docs/real.md is purged"]);
    }
}
