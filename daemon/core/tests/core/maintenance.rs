//! Prune, purge and check.

use bstr::ByteSlice;
use chrono::TimeDelta;
use ckpt_api::Part;
use ckpt_api::config::Retention;
use ckpt_core::cancellation::Cancellation;
use ckpt_core::clock;
use ckpt_core::history::Label;
use ckpt_core::maintenance::check::{Lost, drop_lost, find_lost, repair_from};
use ckpt_core::maintenance::prune::{PrunePlan, apply_size_cap};
use ckpt_core::maintenance::purge::Purge;
use ckpt_core::maintenance::retention::RetentionInput;
use ckpt_core::model::{ObjectId, Origin, Record, RelPath};

use crate::fixture::{Fixture, files};

fn auto_save(repo: &mut Fixture, content: impl AsRef<[u8]>) -> Record {
    repo.write("a", content);
    repo.save_as(Label::auto(Origin::Settle)).record
}

fn random_bytes(count: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(..)).take(count).collect()
}

/// What a prune with the default settings would do, that many days from now.
fn plan_in_days(repo: &Fixture, days: i64) -> PrunePlan {
    let input = RetentionInput {
        now: clock::now() + TimeDelta::days(days),
        policy: &Retention::default(),
        needed_by_undo: &[],

        in_use: &[],
        bisecting_from: None,
        missing_since: None,
        config_is_broken: false,
    };
    PrunePlan::new(repo.id.clone(), &repo.store.outlines(&repo.id).unwrap(), &input)
}

fn lost(repo: &Fixture) -> Vec<Lost> {
    find_lost(&repo.store.gc_guard(), true, &Cancellation::default()).unwrap().lost
}

#[test]
fn work_that_lay_untouched_outlives_being_overwritten() {
    let mut repo = Fixture::new();
    let precious = auto_save(&mut repo, "precious");
    repo.sql("UPDATE checkpoints SET created_at = created_at - 30 * 86400000");
    auto_save(&mut repo, "clobbered");

    assert_eq!(plan_in_days(&repo, 0).to_drop(), []);
    assert_eq!(plan_in_days(&repo, 8).to_drop(), [precious.id]);
}

#[test]
fn only_the_repo_that_is_over_its_share_loses_checkpoints() {
    let mut small = Fixture::new();
    let mut big = small.another_repo();
    for n in 0..10 {
        auto_save(&mut small, n.to_string());
    }
    for _ in 0..6 {
        auto_save(&mut big, random_bytes(1_000_000));
    }

    let guard = small.store.gc_guard();
    let mut plans = [plan_in_days(&small, 1), plan_in_days(&big, 1)];
    assert!(apply_size_cap(&guard, &mut plans, 4 << 20).unwrap().is_none());

    assert_eq!(plans.map(|plan| plan.to_drop().len()), [0, 3]);
}

#[test]
fn nothing_is_evicted_where_that_cannot_reach_the_cap() {
    let mut repo = Fixture::new();
    repo.write("data", random_bytes(2_000_000));
    for n in 0..5 {
        auto_save(&mut repo, n.to_string());
    }

    let guard = repo.store.gc_guard();
    let mut plans = [plan_in_days(&repo, 1)];
    let over_cap = apply_size_cap(&guard, &mut plans, 1 << 20).unwrap().unwrap();

    assert_eq!(plans[0].to_drop(), []);
    assert_eq!(over_cap.largest_file, Some(RelPath::new("data")));
}

#[test]
fn purged_content_that_another_path_holds_stays_and_is_reported() {
    let mut repo = Fixture::new();
    let mut other = repo.another_repo();
    let big = hex::encode(random_bytes(1 << 20));
    let longer = format!("one more line\n{big}");
    repo.write("d/one", "SHARED");
    repo.write("d/two", "ALONE");
    repo.write("d/big", &big);
    repo.write("longer", &longer);
    let saved = repo.save();
    other.write("copy", "SHARED");
    let saved_in_other = other.save();
    {
        let paths = [RelPath::new("d")];
        let batch = repo.store.batch();
        let history = repo.lock_history();
        let purge = Purge::plan(&batch, &history, &paths).unwrap();
        let copies = purge.other_copies().unwrap();
        assert!(copies.iter().map(|copy| copy.path.to_string()).eq(["longer", "copy"]));
        purge.apply().unwrap();
    }
    repo.sweep();
    repo.store.vacuum(repo.store.pending_vacuum().unwrap().unwrap()).unwrap();

    // Texts this short are stored without compression.
    let database = std::fs::read(repo.temp.path().join("store.db")).unwrap();
    assert!(database.contains_str("SHARED"));
    assert!(!database.contains_str("ALONE"));
    assert!(repo.files(&saved) == files(&[("longer", &longer)]));
    assert_eq!(other.files(&saved_in_other), files(&[("copy", "SHARED")]));
}

#[test]
fn a_lost_file_is_repaired_if_it_is_on_disk_and_can_be_dropped_if_not() {
    let mut repo = Fixture::new();
    repo.write("d/deleted", "one");
    repo.write("on-disk", "two");
    let saved = repo.save();
    repo.remove("d/deleted");
    repo.damage(ObjectId::of(b"one"));
    repo.damage(ObjectId::of(b"two"));

    let found = lost(&repo);
    assert!(found.iter().map(|lost| lost.path.to_string()).eq(["d/deleted", "on-disk"]));
    assert!(found.iter().all(|lost| lost.part == Part::File));

    repair_from(&repo.store.gc_guard(), &repo.root, &found).unwrap();
    let [still_lost] = &lost(&repo)[..] else { panic!("exactly one file should still be lost") };
    drop_lost(&repo.store, &repo.lock_history(), still_lost).unwrap();

    assert!(lost(&repo).is_empty());
    assert_eq!(repo.files(&saved), files(&[("on-disk", "two")]));
}

#[test]
fn what_is_saved_and_deleted_during_a_vacuum_is_in_the_new_database() {
    let mut repo = Fixture::new();
    let store = repo.store.clone();
    let deleted = auto_save(&mut repo, "one");
    let before = auto_save(&mut repo, "two");
    store.request_vacuum().unwrap();

    let mut during = None;
    let meanwhile = || {
        during = Some(auto_save(&mut repo, "three"));
        repo.delete(&deleted);
    };
    store.vacuum_beside(store.pending_vacuum().unwrap().unwrap(), meanwhile).unwrap();
    let after = auto_save(&mut repo, "four");

    assert_eq!(repo.sql("SELECT id FROM checkpoints"), 3);
    for (checkpoint, content) in [(before, "two"), (during.unwrap(), "three"), (after, "four")] {
        assert_eq!(repo.files(&checkpoint), files(&[("a", content)]));
    }
    assert!(lost(&repo).is_empty() && store.pending_vacuum().unwrap().is_none());
}
