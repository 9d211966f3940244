//! `search`, `log --deleted`, `log --follow`, `restore -- PATH` and `status --disk`.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, strings};

fn found(t: &Sandbox, arguments: &str) -> Vec<String> {
    let describe = |found: &Value| {
        let state = if found["present"] == true { "now" } else { "gone" };
        format!("{state} {}:{}:{}", found["path"], found["line"], found["text"]).replace('"', "")
    };
    t.json(&format!("search {arguments}"))["matches"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

#[test]
fn lines_that_are_gone_come_first_with_the_checkpoints_that_had_them() {
    let t = Sandbox::new();
    t.sh("echo word stays >a; save; printf 'x\\nword lost\\n' >b; save first; echo word lost >b; save last");
    t.sh("echo word new >b");
    assert_eq!(found(&t, "word"), ["gone b:1:word lost", "now b:1:word new", "now a:1:word stays"]);
    let lost = t.json("search lost")["matches"][0].take();
    assert_eq!(
        [&lost["first"], &lost["last"]],
        [&t.json("show first")["id"], &t.json("show last")["id"]]
    );
    assert_eq!(found(&t, "-i --regex 'WORD (s|n)' -- a"), ["now a:1:word stays"]);
    assert_eq!(t.json("search word -n 2")["truncated"], true);
    assert_says(&t.screen("ckptctl search lost"), &["Gone now:", "b, last in", "restore -p"]);
}

#[test]
fn since_looks_only_at_the_files_that_changed() {
    let t = Sandbox::new();
    t.sh("echo word old >a; save; echo word a >a; echo word b >b; save");
    t.move_clock(1);
    t.sh("echo other >b");
    assert_eq!(found(&t, "word --since 1h"), ["gone b:1:word b"]);
}

#[test]
fn a_rescued_file_is_searched_only_if_it_is_named() {
    let t = Sandbox::new();
    t.sh(
        "mkdir d; echo KEY=early >d/.env; save; echo .env >.gitignore; echo KEY=late >d/.env; save",
    );
    assert_eq!((found(&t, "KEY"), found(&t, "KEY -- d")), (vec![], vec![]));
    assert_eq!(found(&t, "KEY -- d/.env").len(), 2);
}

#[test]
fn large_files_are_searched_and_binary_and_purged_ones_are_not() {
    let t = Sandbox::new();
    t.sh(r"(seq 300000; echo word) >large; printf 'word\0' >binary; echo word >secret; save; rm secret; ckptctl purge secret -y");
    assert_eq!(found(&t, "word"), ["now large:300001:word"]);
}

#[test]
fn bad_input_and_damage_are_reported() {
    let t = Sandbox::new();
    t.sh("echo word in a damaged file >a; save; echo word >a; save");
    assert_says(&t.fails("ckptctl search --regex '('"), &["unclosed group", "--regex"]);
    assert_says(&t.fails("ckptctl search ''"), &["it is empty"]);
    assert_says(&t.fails("ckptctl search word -- typo"), &["no checkpoint holds typo"]);
    t.damage("word in a damaged file\n");
    let reply = t.json("search word");
    assert_eq!(strings(&reply["matches"], "text"), ["word"]);
    assert_says(&reply["warnings"].to_string(), &["1 damaged object"]);
}

#[test]
fn a_deleted_file_is_found_and_restored_without_a_checkpoints_id() {
    let t = Sandbox::new();
    t.sh("mkdir d; seq 9 >d/x; seq 50 >moved; echo log >out; save first; rm -r d; mv moved new; echo out >.gitignore; save
        echo 1 >a; save last; echo 2 >a; rm b");
    let deleted = t.json("log --deleted")["files"].take();
    assert_eq!(strings(&deleted, "path"), ["b", "d/x"]);
    assert_eq!(
        [&deleted[0]["last"], &deleted[1]["last"]],
        [&t.json("show last")["id"], &t.json("show first")["id"]]
    );
    assert_eq!(strings(&t.json("log --deleted d")["files"], "path"), ["d/x"]);

    let before = t.files();
    t.sh("restore -- a b d/x");
    assert_eq!(t.sh("echo $(cat a b) $(tail -1 d/x) $(ls)"), "1 b 9 a b d new out\n");
    t.sh("undo");
    assert_eq!(t.files(), before);
    assert_says(&t.fails("restore -- new"), &["no checkpoint has another version of new"]);
    assert_says(&t.fails("restore -- typo"), &["no checkpoint holds typo", "log --deleted"]);
}

#[test]
fn the_checkpoint_that_deleted_a_file_restores_it_too() {
    let t = Sandbox::new();
    t.sh("save; rm b; save");
    let id = t.json("log b")["versions"][0]["checkpoint"]["id"].take();
    assert_says(&t.sh(&format!("restore {id} -- b")), &["deleted b, so it is restored from"]);
    assert_eq!(t.read("b"), "b");
}

#[test]
fn log_follows_renames_across_pages_and_covers_the_repo_without_a_path() {
    let t = Sandbox::new();
    t.sh("save; seq 50 >one; save; mv one two; save; echo 51 >>two; save; mv two three; echo 52 >>three; save");
    assert_eq!(t.json("log three")["versions"].as_array().unwrap().len(), 1);
    let mut paths = Vec::new();
    let mut cursor = Value::Null;
    loop {
        let request =
            json!({"file": {"path": "three"}, "follow": true, "limit": 1, "cursor": cursor});
        let mut page = t.post("log", request).unwrap();
        paths.extend(strings(&page["versions"][0]["files"], "path"));
        cursor = page["next"].take();
        if cursor.is_null() {
            break;
        }
    }
    assert_eq!(paths, ["three", "two", "two", "one"]);
    assert_eq!(t.sh("mkdir d; cd d; ckptctl log -n 2 | grep -c 'by you'"), "2\n");
}

#[test]
fn status_disk_adds_up_all_versions_of_each_path() {
    let t = Sandbox::new();
    t.sh(
        "mkdir data; for n in 1 2; do head -c 1500K /dev/urandom >data/big; save; done; rm data/big
        head -c 100K /dev/urandom >small; save",
    );
    let status = t.json("status --disk");
    assert_eq!(strings(&status["disk"], "path")[..2], ["data/big", "small"]);
    assert!((3_000_000..3_200_000).contains(&status["disk"][0]["bytes"].as_u64().unwrap()));
    assert_eq!(status["disk_by_directory"][0]["path"], "data");
    assert_eq!(status["disk_by_repo"][0]["repo"]["id"], status["repo"]["id"]);
    assert_says(
        &t.sh("ckptctl status --disk"),
        &["MiB  data/big", ".git (saved commits)", "purge"],
    );
}

#[test]
fn a_line_in_a_renamed_file_is_not_gone() {
    let t = Sandbox::new();
    t.sh("seq 100 140 >old; save first; mv old new; sed -i /120/d new; save");
    assert_eq!(found(&t, "--regex '1[12]0'"), ["gone old:21:120", "now new:11:110"]);
    assert_eq!(t.json("search 110")["matches"][0]["first"], t.json("show first")["id"]);
}

#[test]
fn another_branchs_files_are_not_taken_for_this_ones() {
    let t = Sandbox::new();
    t.sh("save; git branch side; echo 2 >a; git commit -qam two; save
        git checkout -q side; echo side | tee a >only; git add .; git commit -qm side; save; git checkout -q main");
    assert_eq!(t.json("log --deleted")["files"], json!([]));
    assert_says(&t.screen("ckptctl search side"), &[", on side", "--force"]);
    assert_says(&t.sh("restore -- a only"), &["only is restored from", "the branch side"]);
    assert_eq!(t.read("a"), "a");
}

#[test]
fn a_directory_that_was_emptied_first_comes_back_with_files() {
    let t = Sandbox::new();
    t.sh("mkdir d; touch d/x; save; rm d/x; save; rmdir d; restore -- d; test -e d/x");
    assert_says(
        &t.fails("cd ..; rm -rf repo; ckptctl -C repo log --deleted"),
        &["is gone", "restore"],
    );
}
