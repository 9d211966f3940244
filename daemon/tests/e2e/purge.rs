//! `purge`.

use crate::sandbox::{Sandbox, assert_says, strings};

impl Sandbox {
    /// Whether any of ckpt's files has this text. One so short is stored without compression.
    pub fn store_has(&self, text: &str) -> bool {
        self.attempt(&format!("grep -rq -D skip {text} $CKPT_HOME")).0 == 0
    }
}

#[test]
fn a_purged_path_leaves_the_store_and_all_else_restores_as_before() {
    let t = Sandbox::new();
    t.sh("mkdir d; echo x >d/x; echo SECRET-0 >d/key; save pruned; echo SECRET-1 >d/key; save A; ckptctl pin A; ckptctl delete pruned --yes
        echo SECRET-2 >d/key; git add d/key; echo SECRET-3 >d/key; echo 2 >a; save B; restore A; ckptctl daemon restart; save C");
    let (ids, mut states) =
        (strings(&t.list().into(), "id"), ["A", "B", "C"].map(|name| t.files_of(name)));
    assert_says(&t.fails("ckptctl purge d/key"), &["consent"]);
    assert!(t.store_has("SECRET-2"));
    assert_says(
        &t.sh("ckptctl purge d/key --yes"),
        &["3 versions", "still on disk", "gone from the store."],
    );
    assert!(!t.store_has("SECRET"));
    states.iter_mut().for_each(|state| drop(state.remove(std::path::Path::new("d/key"))));
    assert_eq!(
        (strings(&t.list().into(), "id"), ["A", "B", "C"].map(|name| t.files_of(name))),
        (ids, states)
    );
    assert!(!t.sh("ckptctl list --all; ckptctl show B").contains("M d/key"));

    // The file on disk is neither deleted by a restore nor left unprotected.
    assert_eq!(
        t.sh("undo >/dev/null; cat a; restore A >/dev/null; cat d/key; ckptctl cat latest d/key"),
        "2\nSECRET-1\nSECRET-1\n"
    );
    assert_eq!(t.sql("PRAGMA integrity_check"), ["ok"]);
}

#[test]
fn a_purge_names_other_copies_and_refuses_a_path_that_it_cannot_erase() {
    let t = Sandbox::new();
    t.sh("mkdir d; echo SHARED >d/one; cp d/one copy; save; rm -r d");
    assert_eq!(strings(&t.json("purge d --yes")["also_held_by"], "path"), ["copy"]);
    assert_says(&t.fails("ckptctl purge d --yes"), &["no checkpoint holds d"]);
    assert_says(&t.fails("ckptctl purge . --yes"), &["whole repo"]);
}

#[test]
fn the_plan_names_an_earlier_name_and_a_copy_that_is_still_staged() {
    let t = Sandbox::new();
    t.sh("seq 9 >old; save; mv old new; echo 10 >>new; git add new; save; rm new");
    assert_says(&t.sh("ckptctl purge new --dry-run"), &["also been named old", "still staged"]);
}

#[test]
fn a_purge_works_after_the_last_restores_target_is_gone() {
    let t = Sandbox::new();
    t.sh("echo SECRET >key; echo staged >a; git add a; save A; git reset -q; echo 2 >a; restore A
          git reset -q; echo 3 >a; save B; ckptctl delete A auto --yes; ckptctl prune --yes; rm key; ckptctl purge key --yes");
    assert!(!t.store_has("SECRET"));
    assert_eq!(t.json("status")["problems"], serde_json::json!([]));
}

#[test]
fn a_purge_says_that_the_file_has_come_back_since_its_plan() {
    let t = Sandbox::new();
    t.sh("echo SECRET >key; save A; rm key; save");
    assert_says(&t.agree_after("ckptctl purge key", "restore A"), &["still on disk", "Purged key"]);
}

#[test]
fn restores_and_stat_caches_that_race_with_a_purge_bring_nothing_back() {
    let t = Sandbox::new();
    for round in 0..5 {
        t.sh(&format!("echo SECRET-{round} >key; save A; rm key; save"));
        // A restore that wins puts the file on disk, which the purge warns of. One that loses must not.
        let said = t
            .sh("ckptctl prune --yes >/dev/null & prune=$!; restore A >/dev/null & restore=$!
                         ckptctl purge key --yes; wait $prune; wait $restore");
        if !said.contains("still on disk") {
            assert!(!t.has("key") && !t.store_has(&format!("SECRET-{round}")), "{said}");
        }
        t.sh("ckptctl check --deep");
    }
}
