//! `restore -p` and `revert -p`.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says};

fn edited() -> Sandbox {
    let t = Sandbox::new();
    t.sh(
        "seq 30 >n; save good; sed -i 's/^2$/two/; s/^4$/four/; s/^25$/x/' n; git add n; save bad",
    );
    t
}

fn lines(t: &Sandbox) -> String {
    t.sh("echo $(sed -n '2p;4p;25p' n)").trim().into()
}

#[test]
fn only_the_chosen_hunks_come_back_and_undo_reverses_that() {
    let t = edited();
    let index = t.sh("git ls-files -s");
    let asked = t.sh(r"printf 'n\ny\n' | ckptctl restore -p good");
    assert_says(
        &asked,
        &["-two\n+2\n", "(1/2) Apply this hunk [y,n,q,a,d,j,k,s,?]?", "Done: 1 path"],
    );
    assert_eq!((lines(&t), t.sh("git ls-files -s")), ("two four 25".into(), index));
    t.sh(r"undo; printf 's\r\nN\r\ny\r\n' | ckptctl revert -p bad");
    assert_eq!(lines(&t), "two 4 x");
}

#[test]
fn no_answer_and_a_dry_run_change_nothing() {
    let t = edited();
    assert_says(&t.sh("ckptctl restore -p good </dev/null"), &["nothing was changed"]);
    assert_says(&t.sh("yes | ckptctl restore -p good --dry-run"), &["replace n", "dry run"]);
    assert_says(&t.sh("echo what | ckptctl restore -p -- n"), &["split this hunk"]);
    assert_eq!(lines(&t), "two four x");
}

#[test]
fn a_file_that_is_made_deleted_binary_or_rescued_is_one_hunk() {
    let t = Sandbox::new();
    t.sh(r"mkdir gone; echo 1 >gone/1; echo 2 >gone/2; printf '\0a' >bin; echo .env >.gitignore; echo SECRET >.env; save good
        rm -r gone .env; mkdir new; echo 1 >new/1; echo 2 >new/2; printf '\0b' >bin; chmod +x a; echo more >>a");
    // In order: .env, the mode of a, its line, bin, gone/1, gone/2, new/1, new/2.
    let asked = t.sh("echo y y n n y n y n | xargs -n1 | ckptctl restore -p good");
    assert!(!asked.contains("SECRET"), "{asked}");
    assert_eq!(
        t.sh("test ! -x a; echo $(cat .env a) $(ls gone new)"),
        "SECRET a more gone: 1 new: 2\n"
    );
    t.sh("yes | ckptctl restore -p good");
    assert_eq!(t.files(), t.files_of("good"));
}

#[test]
fn a_hunk_that_no_longer_applies_changes_nothing() {
    let t = edited();
    let listed =
        t.post("restore", json!({"ref": "good", "dry_run": true, "list_hunks": true})).unwrap();
    let hunks = &listed["plan"]["hunks"];
    let both = json!([hunks[0]["ids"][0], hunks[1]["ids"][0]]);
    t.sh("sed -i s/^x$/mine/ n");
    let error = t.post("restore", json!({"ref": "good", "hunks": both})).unwrap_err();
    assert_says(&error.to_string(), &["no longer applies"]);
    assert!(t.post("restore", json!({"ref": "good", "list_hunks": true})).is_err());
    assert_eq!(lines(&t), "two four mine");
    t.post("restore", json!({"ref": "good", "hunks": hunks[0]["ids"]})).unwrap();
    assert_eq!(lines(&t), "2 4 mine");
}

#[test]
fn a_revert_offers_the_hunks_that_do_not_conflict() {
    let t = edited();
    t.sh("sed -i s/^x$/mine/ n");
    assert_says(&t.sh("yes | ckptctl revert -p bad"), &["(1/1)", "can no longer be taken back"]);
    assert_eq!(lines(&t), "2 4 mine");
    assert_says(&t.fails("yes | ckptctl revert -p bad"), &["later edits conflict in n"]);
}

#[test]
fn a_file_and_a_directory_change_places_as_one_hunk() {
    let t = Sandbox::new();
    t.sh("mkdir -p d/e; echo x >d/e/x; save A; rm -r a d; mkdir -p a/e; echo mine >a/e/y; echo mine >d");
    assert_says(&t.sh(r"printf 'n\ny\n' | ckptctl restore -p A"), &["(2/2)"]);
    assert_eq!([t.read("a/e/y"), t.read("d/e/x")], ["mine", "x"]);
    t.sh("echo y | ckptctl restore -p A");
    assert_eq!(t.files(), t.files_of("A"));
}
