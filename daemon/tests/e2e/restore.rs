//! Restoring destroys nothing.

use std::os::unix::fs::MetadataExt;

use crate::sandbox::{Sandbox, assert_says, describe, strings};

#[test]
fn edits_made_through_the_shell_are_undone_and_redone() {
    let t = Sandbox::new();
    t.sh("echo u >u; echo same >same; save A");
    let stamp = || t.repo.join("same").metadata().map(|m| (m.ino(), m.mtime_nsec())).unwrap();
    let (saved, untouched) = (t.files(), stamp());
    t.sh("echo z >>a; mv b c; rm u");
    let wrecked = t.files();
    assert_says(
        &t.sh("restore A"),
        &["replace a", "create  b", "delete  c", "create  u", "ckptctl undo"],
    );
    assert_eq!((t.files(), stamp()), (saved.clone(), untouched));
    t.sh("undo");
    assert_eq!(t.files(), wrecked);
    t.sh("ckptctl daemon restart; undo");
    assert_eq!(t.files(), saved);
}

#[test]
fn every_kind_of_path_can_take_the_place_of_every_other() {
    let t = Sandbox::as_ordinary_user();
    let kinds = [
        ":",
        "echo 1 >$p",
        "echo 2 >$p; chmod 555 $p",
        "ln -s ../outside $p",
        "mkdir $p",
        "mkdir -p $p/d; echo 3 >$p/d/f; chmod 555 $p/d $p",
    ];
    let lay_out = |pick: fn(usize, usize) -> usize| {
        let cells = (0..kinds.len()).flat_map(|i| {
            (0..kinds.len()).map(move |j| format!("p=p{i}{j}; {}\n", kinds[pick(i, j)]))
        });
        t.sh(&format!("chmod -R u+w .; rm -rf p*\n{}", cells.collect::<String>()));
        t.files()
    };
    t.sh("mkdir ../outside");
    let first = lay_out(|i, _| i);
    t.sh("save A");
    let second = lay_out(|_, j| j);
    t.sh("restore A");
    assert_eq!(t.files(), first);
    t.sh("undo");
    assert_eq!(t.files(), second);
    assert!(describe(&t.top.join("outside")).is_empty(), "no link was followed");
}

#[test]
fn output_that_no_checkpoint_holds_is_left_alone() {
    let t = Sandbox::new();
    t.sh("save A; mkdir out; echo r >out/s");
    std::fs::File::create(t.repo.join("out/big")).unwrap().set_len(200 << 20).unwrap();
    assert_says(&t.sh("restore A"), &["Left alone:", "out/big: over the size limit"]);
    assert!(t.has("out/big") && !t.has("out/s"));
    t.sh("undo");
    assert!(t.has("out/big") && t.read("out/s") == "r");
}

#[test]
fn a_git_directory_in_the_way_refuses_before_the_first_write() {
    let t = Sandbox::new();
    t.sh("save A; echo 2 >a; rm b; mkdir b; git init -q b/inner");
    let before = describe(&t.repo);
    assert_says(&t.fails("restore A"), &["b/inner/.git is in the way", "--to DIR"]);
    assert_eq!(describe(&t.repo), before);
}

#[test]
fn any_name_returns_and_a_path_is_no_pattern() {
    let t = Sandbox::new();
    let odd = if cfg!(target_os = "linux") { r#""$(printf '\377')""# } else { "" };
    let write = |text| {
        t.sh(&format!(r#"for n in é.txt 文.rs ' s' -n '[x]' x "$(printf 'l\nf')" {odd}; do echo {text} >"./$n"; done"#))
    };
    write(1);
    t.sh("save A");
    let saved = t.files();
    write(2);
    t.sh("restore A -- '[x]'");
    assert_eq!([t.read("[x]"), t.read("x")], ["1", "2"]);
    if !odd.is_empty() {
        assert_eq!(
            t.json(&format!("restore A --yes -- {odd}"))["plan"]["changes"][0]["path_b64"],
            "/w=="
        );
    }
    t.sh("restore A");
    assert_eq!(t.files(), saved);
}

#[test]
fn paths_are_relative_to_the_current_directory_and_stay_in_the_repo() {
    let t = Sandbox::new();
    t.sh("mkdir -p d/e; echo 1 >d/e/x; echo 1 >d/y; save A; rm -r d/e; echo 2 >d/y; echo 2 >a; cd d; restore A -- e/x ../a");
    assert_eq!([t.read("d/e/x"), t.read("d/y"), t.read("a")], ["1", "2", "a"]);
    t.sh("rm -r d; mkdir ../elsewhere; ln -s ../elsewhere d; cd ..; ln -s repo alias; ckptctl -C alias restore A -y -- d/y");
    assert!(t.read("d/y") == "1" && !t.top.join("elsewhere/y").exists());
    assert_says(&t.fails("restore A -- ../elsewhere"), &["is outside the repo"]);
    assert_says(&t.fails("restore A -- .git/config"), &["does not hold .git/config"]);
    assert_says(&t.fails("restore A --to ."), &["not a new or empty directory"]);
}

#[test]
fn nothing_changes_without_consent() {
    let t = Sandbox::new();
    t.sh("save A; echo 2 >a");
    assert_says(&t.sh("ckptctl restore A --dry-run"), &["replace a", "dry run"]);
    for command in ["restore A", "delete A", "unwatch --forget"] {
        assert_says(&t.fails(&format!("ckptctl {command}")), &["--yes"]);
    }
    assert_eq!((t.read("a"), t.kinds()), ("2".into(), vec!["manual".into()]));
}

#[test]
fn an_approved_plan_runs_as_shown_or_not_at_all() {
    let t = Sandbox::new();
    t.sh("save A; echo 2 >a");
    let run = |plan: &serde_json::Value| {
        let request =
            serde_json::json!({"path": t.repo, "ref": "A", "approved": plan["plan"]["id"]});
        t.http("POST /v1/restore", &request.to_string())
    };
    let plan = t.json("restore A --dry-run");
    t.sh("echo new >c");
    assert_eq!(run(&plan).1["error"]["code"], "plan-changed");
    assert!(t.read("a") == "2" && t.has("c"));
    assert_eq!(run(&t.json("restore A --dry-run")).1["applied"], true);
}

#[test]
fn undo_keeps_to_its_paths_and_flags_later_edits() {
    let t = Sandbox::new();
    assert_says(&t.fails("save A; undo"), &["nothing to undo"]);
    t.sh("echo 2 >a; restore A; echo later >a; echo later >b");
    let undone = t.json("undo --yes");
    assert_eq!(strings(&undone["plan"]["edited_since"], "path"), ["a"]);
    assert_eq!([t.read("a"), t.read("b")], ["2", "later"]);
    assert_eq!(t.sh("ckptctl cat pre-restore-safety a"), "later\n");
}

#[test]
fn a_failure_part_way_rolls_back() {
    let t = Sandbox::as_ordinary_user();
    t.sh("save A; echo 2 >a; git add a; rm b; mkdir new; echo n >new/n; chmod 555 .git");
    let before = t.files();
    assert_says(&t.fails("restore A"), &["Permission denied", "rolled back"]);
    assert_eq!(t.files(), before);
    assert_says(&t.fails("undo"), &["nothing to undo"]);
}

#[test]
fn a_dry_run_stores_nothing_of_what_is_in_the_way() {
    let t = Sandbox::new();
    t.sh("echo build/ >.gitignore; ln -s nowhere build; save A; rm build; mkdir build; head -c 9000000 /dev/urandom >build/big");
    assert_says(&t.sh("ckptctl restore A --dry-run"), &["delete  build/big"]);
    assert!(t.store_size() < 2 << 20);
}

#[test]
fn a_restore_that_changes_nothing_points_to_the_last_change() {
    let t = Sandbox::new();
    t.sh("save; rm b; save; save");
    assert_says(&t.sh("restore latest~1"), &["already match", "restore 'latest^'"]);
}

#[test]
fn undo_says_what_it_reverses() {
    let t = Sandbox::new();
    t.sh("save; echo 1 >a; save step; ckptctl revert step --yes");
    let id = t.json("show step")["id"].as_str().unwrap()[..8].to_owned();
    assert_says(
        &t.sh("ckptctl undo --dry-run"),
        &["Undoing what was done", &format!("reverting {id}")],
    );
}
