//! What the commands print.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, strings};

/// Compares output with ids, times and paths blanked.
macro_rules! assert_prints {
    ($t:expr, $script:expr, @$expected:literal) => {
        let filters = vec![(r"\b[0-9a-f]{7,12}\b", "ID"), (r"\d{8}T\d{6}Z(-\d+)?", "TIME"), (r"\d+s ago|now ", "AGO "), (r"(\S) +", "$1 ")];
        let output = $t.sh($script).replace($t.repo.to_str().unwrap(), "REPO");
        insta::with_settings!({filters => filters}, { insta::assert_snapshot!(output, @$expected) });
    };
}

#[test]
fn list_names_files_and_folds_runs_of_auto() {
    let t = Sandbox::new();
    t.sh("ckptctl watch; echo 2 >a; save first -m 'it works' --tag wip; ckptctl pin first
          for n in 1 2 3 4 5 6 7 8; do echo $n >f$n; ckptctl event auto; done; mv f8 g; rm b; ckptctl event auto");
    assert_prints!(t, "ckptctl list", @r"
    On main
    ID AGO auto-TIME -b f8->g
    ID AGO auto-TIME +f8
    ID AGO auto-TIME +f7
    ID AGO auto-TIME +f6
    ID AGO auto-TIME +f5
    ⋮ AGO 4 earlier steps: +f4 +f3 +f2 +f1
    ID AGO first * it works #wip: a
    ID AGO pre-refactor-TIME before a burst of edits to 10 files or more
    ID AGO auto-TIME 2 files in all
    `ckptctl list --all` shows every checkpoint.
    ");
    assert_eq!(t.sh("ckptctl list --all").lines().count(), 13);
    assert_eq!(strings(&t.json("list --tag wip")["checkpoints"], "name"), ["first"]);
    assert_eq!(t.json("list -n 3 --kind auto")["checkpoints"].as_array().unwrap().len(), 3);
}

#[test]
fn a_checkpoint_has_the_documented_fields() {
    let t = Sandbox::new();
    let parent = t.json("save")["id"].clone();
    let saved = t.json("save A -m text --tag t --session s $(echo 2 >a)");
    let expected = json!({"name": "A", "kind": "manual", "description": "text", "tags": ["t"], "created_by": "save", "session": "s",
                          "parent": parent, "pinned": false, "test": null, "files_changed": 1, "unstable": [], "skipped": []});
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&saved[field], value, "{field}");
    }
    assert_eq!((saved["id"].as_str().unwrap().len(), &saved["repo"]["path"]), (12, &json!(t.repo)));
}

#[test]
fn json_output_is_one_object_even_for_an_error() {
    let t = Sandbox::new();
    t.sh("save; echo 2 >a; save A");
    for command in [
        "show A",
        "cat A a",
        "diff",
        "status",
        "why a",
        "config",
        "pin A",
        "completions zsh",
        "service status",
        "unwatch",
    ] {
        assert!(t.json(command).is_object(), "{command}");
    }
    let reply: Value = serde_json::from_str(&t.attempt("ckptctl --json show B").1).unwrap();
    assert_eq!(reply["error"]["code"], "unknown-ref");
}

#[test]
fn every_form_of_ref_finds_its_checkpoint() {
    let t = Sandbox::new();
    let first = t.json("save twice -m 1")["id"].as_str().unwrap().to_owned();
    t.move_clock(1);
    t.sh("ckptctl event verified -m 2; save twice -m 3; save -m 4");
    for (reference, found) in [
        (first.as_str(), "1"),
        (&first[..6], "1"),
        ("@1h", "1"),
        ("verified", "2"),
        ("twice", "3"),
        ("twice~2", "1"),
        ("latest", "4"),
    ] {
        assert_eq!(t.json(&format!("show {reference}"))["description"], found, "{reference}");
    }
    assert_says(&t.fails("ckptctl show twise"), &["Did you mean `twice`"]);
    assert_says(&t.fails("ckptctl show latest~9"), &["further back"]);
    assert_says(
        &t.fails(&format!("save {0}; ckptctl show {0}", &first[..4])),
        &["could be", &first],
    );
}

#[test]
fn a_reserved_name_is_an_error_and_a_missing_argument_is_wrong_usage() {
    let t = Sandbox::new();
    assert_says(&t.fails("save verified"), &["cannot be named"]);
    assert_eq!(t.attempt("ckptctl restore").0, 2);
}

#[test]
fn git_applies_the_patch_of_any_change() {
    for format in ["", "--object-format=sha256"] {
        let t = Sandbox::empty().with_repo(format);
        t.sh(r#"seq 100 >long; echo moved >old; echo x >run; echo x >kind; printf 'a\0b' >bin; printf 'c\r\n' >crlf; : >was-empty; echo 1 >'s p'; save A
                seq 2 101 >long; mkdir d; mv old d/new; chmod +x run; ln -sf a kind; printf 'c\0d' >bin; printf 'd\r\nno end' >crlf; rm b was-empty
                echo 2 >'s p'; : >empty; printf '\0' >new-bin; echo q >'é"\q'; echo n >"$(printf 'l\nf')"; ckptctl diff A >../patch; save B"#);
        let edited = t.files();
        assert_eq!(t.sh("ckptctl diff A B"), t.read("../patch") + "\n");
        t.sh("restore A; git apply ../patch");
        assert_eq!(t.files(), edited);
    }
}

#[test]
fn diff_can_count_lines_or_list_paths() {
    let t = Sandbox::new();
    t.sh("save A; seq 3 >a; mv b c; mkdir e; printf '\\0' >z");
    assert_eq!(t.sh("ckptctl diff A --name-status"), "M\ta\nR\tb\tc\nA\te/\nA\tz\n");
    assert_prints!(t, "ckptctl diff --stat -- a z", @r"
    M a +3 -1
    A z binary
    2 files changed, 3 lines added, 1 removed
    ");
}

#[test]
fn users_text_reaches_the_terminal_as_text() {
    let t = Sandbox::new();
    let output = t.sh(r#"e=$(printf '\033[2J'); save A; touch "f$e"; save "n$e" -m "m$e" --tag "t$e"
                         ckptctl list; ckptctl show; ckptctl diff A --stat; ckptctl why "f$e"; restore A; ckptctl show "x$e" 2>&1 || :"#);
    assert!(!output.contains('\x1b') && output.contains(r"n\u{1b}[2J"), "{output}");
}

#[test]
fn a_closed_pipe_is_quiet() {
    let t = Sandbox::new();
    t.sh("seq 500000 >long; save A");
    assert_eq!(t.attempt("ckptctl cat A long | head -n 1"), (0, "1\n".into(), String::new()));
}

#[test]
fn a_file_that_could_not_be_saved_is_not_called_deleted() {
    let t = Sandbox::new();
    t.configure("capture.max_file_size = 100");
    t.sh("save A; seq 100 >a");
    assert_eq!(t.sh("ckptctl diff A"), "# S a: it is there, but too large or unreadable\n");
    assert_eq!(t.json("save")["changes"], json!([{"path": "a", "status": "skipped"}]));
}

#[test]
fn answering_no_cancels_without_an_error_message() {
    let t = Sandbox::new();
    t.sh("ckptctl save A");
    let said = t.on_terminal("ckptctl delete A || echo status $?", "n\n");
    assert!(said.ends_with("[y/N] Cancelled.\nstatus 1\n"), "{said}");
    assert_says(&t.sh("ckptctl show A"), &["Saved on request"]);
}
