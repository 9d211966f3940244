//! `log`, and diffs of awkward changes.

use serde_json::json;

use crate::mcp::Mcp;
use crate::sandbox::{Sandbox, assert_says, strings};

#[test]
fn log_lists_each_version_with_who_made_it() {
    let t = Sandbox::watched();
    t.sh("mkdir d; seq 20 >d/x; save one; echo 2 >a; save other");
    t.claude_prompt("s1", "Count further");
    t.claude_runs("s1", "seq 21 >d/x", "seq 21 >d/x");
    t.sh("chmod +x d/x; save mode; mv d/x d/y; echo 22 >>d/y; save moved; rm -r d; save gone");
    let statuses = |path: &str| {
        let versions = t.json(&format!("log {path}"))["versions"].take();
        let files = versions.as_array().unwrap().iter().map(|version| version["files"][0].clone());
        strings(&files.collect(), "status").join(" ")
    };
    assert_eq!(statuses("d/x"), "renamed mode-changed modified added");
    assert_eq!(statuses("d"), "deleted renamed mode-changed modified added");
    assert_says(
        &t.sh("ckptctl log d/x -p"),
        &[
            "by claude, session s1",
            "Prompt:  Count further",
            "Command: seq 21",
            "by you",
            "\n+21\n",
            "d/x -> d/y",
        ],
    );
    let page = t.json("log d -n 2");
    let rest = t.post("log", json!({"file": {"path": "d"}, "cursor": page["next"]})).unwrap();
    assert_eq!([&page, &rest].map(|reply| reply["versions"].as_array().unwrap().len()), [2, 3]);
    assert_says(&t.fails("ckptctl log nothing"), &["no checkpoint holds nothing"]);
    assert_says(
        &Mcp::new(&t).call("checkpoint_log", json!({"path": "d/x", "patch": true})),
        &["Count further", "+21"],
    );
}

#[test]
fn log_reads_no_subtree_that_the_path_is_not_in() {
    let t = Sandbox::new();
    t.sh("mkdir d; echo 1 >d/x; save; echo 2 >a; echo 2 >d/x; save; ckptctl daemon stop");
    // A tree object starts with its format, its count of entries and the first name.
    let damage =
        "UPDATE objects SET data = x'21' WHERE substr(data, 1, 4) = x'01010178' RETURNING ''";
    assert_eq!(t.sql(damage).len(), 2);
    assert_eq!(t.json("log a")["versions"].as_array().unwrap().len(), 2);
}

#[test]
fn a_diff_of_renames_binaries_modes_and_huge_files_applies() {
    let t = Sandbox::new();
    t.sh(r"seq 100 >text; printf 'a\0b' >bin; seq 2500000 >huge; git add .; git commit -qm two; save A
        mv text moved; echo 101 >>moved; printf 'a\0c' >bin; chmod +x a; echo 1 >>huge; save B");
    assert_says(
        &t.sh("ckptctl diff A B --stat"),
        &["R  text -> moved  +1", "M  huge", "binary", "4 files changed"],
    );
    t.sh("ckptctl diff A B >../patch; git reset -q --hard; rm moved; git apply ../patch");
    assert_eq!(t.files(), t.files_of("B"));
}
