//! Damage to the store, and `check`.

use std::os::unix::fs::FileExt;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, strings};

fn failing(t: &Sandbox, flags: &str) -> Value {
    let (status, reply, errors) = t.attempt(&format!("ckptctl check --json {flags}"));
    assert_eq!(status, 1, "{reply}{errors}");
    serde_json::from_str(&reply).unwrap()
}

/// Flips a byte of the database file where it has this text, which is too short to be compressed.
fn flip(t: &Sandbox, text: &str) {
    t.sh("ckptctl daemon stop");
    let path = t.ckpt_home.join("ckpt.db");
    let (bytes, file) =
        (std::fs::read(&path).unwrap(), std::fs::File::options().write(true).open(path).unwrap());
    bstr::ByteSlice::find_iter(&*bytes, text)
        .for_each(|at| file.write_all_at(&[!bytes[at]], at as u64).unwrap());
}

#[test]
fn flipped_bytes_are_named_and_mended_from_the_work_tree_and_from_git() {
    let t = Sandbox::new();
    t.sh("echo IN-GIT >g; git add g; git commit -qm g; echo ON-DISK >d; echo STAGED >s; git add s; echo NOWHERE >s; save A; save B; rm g s; save C");
    assert_says(&t.sh("ckptctl check --deep"), &["The store is sound: 3 checkpoints"]);
    let whole = t.files_of("A");
    ["IN-GIT", "ON-DISK", "STAGED", "NOWHERE"].iter().for_each(|text| flip(&t, text));
    // Wait for the start-up scan. After `check` has found the damage, it would heal what is staged.
    t.sh("ckptctl show latest");
    let found = failing(&t, "--deep");
    assert_eq!(strings(&found["damaged"], "path"), ["d", "g", "s", "s"]);
    assert_eq!(
        found["damaged"][1]["checkpoints"],
        json!([t.json("show B")["id"], t.json("show A")["id"]])
    );
    assert_says(&t.attempt("ckptctl check").1, &["what was staged for s", "check --repair"]);

    let found = failing(&t, "--repair");
    assert_eq!(
        (strings(&found["healed"], "path"), strings(&found["damaged"], "path")),
        (["d", "g", "s"].map(String::from).into(), vec!["s".into()])
    );
    t.sh("echo NOWHERE >copy; ckptctl check --repair");
    assert_eq!((t.files_of("A"), &t.json("status")["problems"]), (whole, &json!([])));
}

#[test]
fn what_is_lost_can_be_dropped_so_that_the_rest_restores() {
    let t = Sandbox::new();
    t.sh("mkdir d; echo x >d/INSIDE; head -c 3M /dev/urandom >big; echo 1 >a; save A; rm -r d big; echo 2 >a; save B");
    flip(&t, "INSIDE");
    t.sql("DELETE FROM objects WHERE rowid = (SELECT min(rowid) FROM objects WHERE length(data) > 30000)");
    assert_eq!(strings(&failing(&t, "")["damaged"], "part"), ["file", "directory"]);
    t.fails("restore A");
    assert_says(&t.fails("ckptctl check --repair --drop-lost"), &["consent"]);
    let (_, plan, _) = t.attempt("ckptctl check --repair --drop-lost --dry-run");
    assert_says(&plan, &["big, in", "stay damaged from", "dry run"]);
    assert_says(
        &t.sh("ckptctl check --repair --drop-lost --yes; ckptctl show A"),
        &["Removed", "sound", "big: lost to damage"],
    );
    assert_eq!(t.sh("echo new >big; restore A >/dev/null; cat a big"), "1\nnew\n");
}

#[test]
fn a_damaged_database_is_salvaged_into_a_new_one_and_kept() {
    for harm in [
        "truncate -s -40K $db",
        "dd if=/dev/zero of=$db bs=4K seek=60 count=30 conv=notrunc",
        "dd if=/dev/zero of=$db bs=4K count=1 conv=notrunc",
    ] {
        let t = Sandbox::new();
        t.sh("save A; for n in $(seq 200); do head -c 3000 /dev/urandom >f$n; done; save B; ckptctl daemon stop");
        t.sh(&format!("db=$CKPT_HOME/ckpt.db; {harm}; cp $db ../damaged"));
        assert_says(&t.attempt("ckptctl check --deep").1, &["damaged", "check --repair"]);
        let (status, reply, _) = t.attempt("ckptctl check --repair --json");
        assert_eq!(status, i32::from(harm.contains("count=1 ")), "{harm}");
        let reply: Value = serde_json::from_str(&reply).unwrap();
        assert!(
            harm.contains("seek")
                || t.attempt(&format!("cmp ../damaged {}", reply["salvaged"]["kept"])).0 == 0,
            "{reply}"
        );
        // Without its first page nothing can be found in it.
        if !harm.contains("count=1 ") {
            assert_eq!((t.paths_of("A"), t.files_of("B")), ("a b".into(), t.files()), "{harm}");
        }
        t.sh("save C; ckptctl check --deep");
    }
}
