//! `revert`.

use serde_json::json;

use crate::mcp::Mcp;
use crate::sandbox::{Sandbox, assert_says, strings};

#[test]
fn a_step_is_taken_back_and_later_edits_stay() {
    let t = Sandbox::new();
    t.sh("seq 9 >n; seq 30 >old; seq 50 90 >later; mkdir gone; echo g >gone/g; echo f >swap; save
        sed -i s/5/five/ n; sed -i s/50/fifty/ later; chmod +x a; rm -r gone swap; mkdir -p new/deep swap; echo x >new/deep/x; echo s >swap/s
        mv old renamed; ln -s a link; save step; ckptctl event pre-deploy
        sed -i s/6/six/ n; echo 2 >a; echo y >new/y; echo 31 >>renamed; mv later latest; git add b n");
    let (before, index) = (t.files(), t.sh("git ls-files -s"));
    assert_says(&t.fails("ckptctl revert step"), &["consent"]);
    assert_says(
        &t.sh("ckptctl revert pre-deploy --yes"),
        &["Taking back", "the step that led to its files", "ckptctl undo"],
    );
    assert_eq!(t.paths_of("latest"), "a b gone gone/g latest n new new/y old swap");
    assert_eq!(
        t.sh("echo $(cat n a swap) $(tail -1 old) $(head -1 latest); test ! -x a"),
        "1 2 3 4 5 six 7 8 9 2 f 31 50\n"
    );
    assert_eq!(t.sh("git ls-files -s"), index);
    assert_says(&t.sh("ckptctl revert step --yes -- a gone"), &["nothing left to take back"]);
    t.sh("undo");
    assert_eq!(t.files(), before);
}

#[test]
fn lines_are_merged_by_a_daemon_that_has_seen_no_git_repo() {
    let t = Sandbox::empty();
    t.sh("seq 9 >n; save; sed -i s/1/one/ n; save step; sed -i s/9/nine/ n; ckptctl revert step --yes");
    assert_eq!(t.sh("echo $(cat n)"), "1 2 3 4 5 6 7 8 nine\n");
}

#[test]
fn on_a_conflict_nothing_is_written_unless_markers_are_asked_for() {
    let t = Sandbox::new();
    t.sh(r"printf '0\0' >bin; save first; echo 1 >a; echo 1 >b; echo 1 >c; printf '1\0' >bin; save step; echo 2 >a; echo 2 >c; printf '2\0' >bin");
    let before = t.files();
    assert_says(
        &t.fails("ckptctl revert step --yes"),
        &["nothing was changed", "a (the same lines", "c (this step made it", "--markers"],
    );
    assert_says(
        &t.sh("ckptctl revert step --dry-run"),
        &["Conflicts", "bin: it has been changed since"],
    );
    assert_says(&t.fails("ckptctl revert first --yes"), &["no step led to it"]);
    assert_eq!(t.files(), before);
    t.sh("ckptctl revert step --yes -- b; undo; ckptctl revert step --yes --markers");
    assert_eq!(
        ["a", "b", "c", "bin"].map(|file| t.read(file)),
        ["<<<<<<< now\n2\n=======\na\n>>>>>>> reverted", "b", "2", "2\0"]
    );
}

#[test]
fn the_plan_says_when_pruning_has_merged_steps() {
    let t = Sandbox::new();
    t.sh("save; echo 1 >a; save one; save same; echo 1 >b; save two; ckptctl delete one --yes");
    assert!(!t.sh("ckptctl revert same --dry-run").contains("merged"));
    assert_says(
        &t.sh("ckptctl delete same --yes; ckptctl revert two --dry-run"),
        &["pruning has merged 2 steps", "replace a", "replace b"],
    );
}

#[test]
fn a_session_is_taken_back_and_others_edits_stay() {
    let t = Sandbox::watched();
    t.sh("seq 3 >n");
    t.claude_runs("one", "edit", "echo 1 >a; sed -i s/1/one/ n; mkdir d; echo x >d/x");
    t.claude_runs("two", "edit", "echo 2 >b; sed -i s/2/two/ n");
    t.sh("echo user >>n");
    t.claude_runs("one", "edit", "echo 11 >a; sed -i s/3/three/ n; mv d e");

    // The user saves a file during an edit, and then two calls overlap.
    let call =
        |file: &str| json!({"tool_name": "Write", "tool_input": {"file_path": t.repo.join(file)}});
    t.claude("one", "PreToolUse", call("written"));
    t.sh("touch written meanwhile");
    t.claude("one", "PostToolUse", call("written"));
    t.claude("two", "PreToolUse", call("theirs"));
    t.claude_runs("one", "edit", "touch ours theirs");
    t.claude("two", "PostToolUse", call("theirs"));

    let mut mcp = Mcp::new(&t);
    let plan = mcp.json("checkpoint_revert", json!({"session": "one"}));
    assert_eq!(strings(&plan["revert"]["unattributed"], "path"), ["meanwhile", "ours"]);
    assert_says(
        &t.sh("ckptctl revert --session one --dry-run"),
        &["session one (3 steps)", "ours: another session's tool call"],
    );
    assert_says(&t.sh("ckptctl log meanwhile"), &["perhaps by claude"]);
    assert_eq!(t.json("log theirs")["versions"][0]["session"], "two", "its call names the file");
    mcp.json("checkpoint_revert", json!({"session": "one", "confirm": plan["confirm"]}));
    assert_eq!(t.sh("echo $(cat a b n) $(ls)"), "a 2 1 two 3 user a b meanwhile n ours theirs\n");
}

#[test]
fn a_file_that_a_session_deleted_returns_to_a_directory_that_it_made_later() {
    let t = Sandbox::watched();
    t.sh("mkdir d; echo old >d/old");
    t.claude_runs("one", "edit", "rm d/old");
    t.sh("rmdir d");
    t.claude_runs("one", "edit", "mkdir d; echo new >d/new");

    t.sh("ckptctl revert --session one --yes");
    assert_eq!(t.sh("ls d; cat d/old"), "old\nold\n");
}

#[test]
fn a_session_that_needs_a_file_and_a_directory_at_one_path_is_in_conflict() {
    let t = Sandbox::watched();
    t.sh("echo file >p");
    t.claude_runs("one", "edit", "rm p");
    t.sh("mkdir -p p/empty; echo inside >p/inside");
    t.claude_runs("one", "edit", "rm -r p/empty p/inside");
    t.sh("rmdir p");

    let before = t.files();
    assert_says(&t.fails("ckptctl revert --session one --yes"), &["a directory is in its place"]);
    assert_eq!(t.files(), before);
}

#[test]
fn a_step_that_was_taken_back_puts_nothing_under_what_is_a_file_now() {
    for edit in ["echo new >other", "echo more >>d", "rm d"] {
        let t = Sandbox::watched();
        t.sh("mkdir d; echo old >d/old");
        t.turn("one", "Tidy up", "rm -r d");
        t.sh("ckptctl revert --session one --yes; rm -r d; echo mine >d");
        t.turn("one", "Go on", edit);

        t.sh("ckptctl revert --session one --yes");
        assert_eq!(t.sh("cat d"), "mine\n");
    }
}

#[test]
fn a_text_that_differs_all_over_is_not_compared_line_by_line() {
    let t = Sandbox::new();
    for name in ["one", "two"] {
        let lines: Vec<u8> =
            (0..300_000).flat_map(|_| [fastrand::u8(b'a'..=b'b'), b'\n']).collect();
        std::fs::write(t.repo.join("a"), lines).unwrap();
        t.sh(&format!("save {name}"));
    }
    assert_says(
        &t.sh("echo >>a; ckptctl diff one two --stat; ckptctl revert two --dry-run"),
        &["binary", "no text that can be merged"],
    );
}
