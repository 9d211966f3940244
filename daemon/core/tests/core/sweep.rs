//! Each test takes the steps of a sweep and of other work in one order that could lose an object.

use ckpt_core::cancellation::Cancellation;
use ckpt_core::history::Label;
use ckpt_core::model::Origin;
use ckpt_core::store::{Sweep, Swept};

use crate::fixture::{Fixture, files};

fn finish(mut sweep: Sweep<'_>) {
    let cancellation = Cancellation::default();
    sweep.mark(&cancellation).unwrap().unwrap().delete(&cancellation).unwrap();
}

/// The store has the content "old", which nothing needs.
fn repo_with_garbage() -> Fixture {
    let mut repo = Fixture::new();
    repo.write("a", "old");
    let old = repo.save();
    repo.write("a", "current");
    repo.save();
    repo.delete(&old);
    repo
}

#[test]
fn a_sweep_deletes_only_what_nothing_needs() {
    let repo = repo_with_garbage();
    assert!(repo.stores("old"));

    assert_eq!(repo.sweep(), Swept::Fully);

    assert!(!repo.stores("old"));
    assert!(repo.stores("current"));
}

#[test]
fn a_sweep_waits_for_a_capture_that_began_before_it() {
    let mut repo = repo_with_garbage();
    let store = repo.store.clone();
    repo.write("a", "old");
    let batch = store.batch();
    let scanned = repo.scan(&batch);
    // This finds the content in the store, and so does not write it again.
    batch.flush().unwrap();

    let mut sweep = store.begin_sweep().unwrap();
    assert!(sweep.mark(&Cancellation::default()).unwrap().is_none());
    let saved = repo.commit(&batch, scanned, Label::auto(Origin::Settle)).record;
    drop(batch);
    finish(sweep);

    assert_eq!(repo.files(&saved), files(&[("a", "old")]));
}

#[test]
fn a_capture_that_begins_during_a_sweep_and_commits_after_it_loses_nothing() {
    let mut repo = repo_with_garbage();
    let store = repo.store.clone();
    repo.write("a", "old");
    repo.write("b", "new");

    let sweep = store.begin_sweep().unwrap();
    let batch = store.batch();
    let scanned = repo.scan(&batch);
    batch.flush().unwrap();
    finish(sweep);
    let saved = repo.commit(&batch, scanned, Label::auto(Origin::Settle)).record;

    assert_eq!(repo.files(&saved), files(&[("a", "old"), ("b", "new")]));
}

#[test]
fn garbage_that_is_saved_again_between_marking_and_deleting_is_kept() {
    let mut repo = repo_with_garbage();
    let store = repo.store.clone();
    let cancellation = Cancellation::default();
    repo.write("a", "old");

    let mut sweep = store.begin_sweep().unwrap();
    let garbage = sweep.mark(&cancellation).unwrap().unwrap();
    let saved = repo.save();
    garbage.delete(&cancellation).unwrap();

    assert_eq!(repo.files(&saved), files(&[("a", "old")]));
}

#[test]
fn garbage_that_is_deleted_between_a_scan_and_its_commit_is_stored_again() {
    let mut repo = repo_with_garbage();
    let store = repo.store.clone();
    repo.write("a", "old");

    let sweep = store.begin_sweep().unwrap();
    let batch = store.batch();
    let scanned = repo.scan(&batch);
    finish(sweep);
    assert!(!repo.stores("old"));
    let saved = repo.commit(&batch, scanned, Label::auto(Origin::Settle)).record;

    assert_eq!(repo.files(&saved), files(&[("a", "old")]));
}

#[test]
fn a_checkpoint_that_is_deleted_during_a_sweep_is_kept_for_its_readers() {
    let mut repo = Fixture::new();
    repo.write("a", "being read");
    let checkpoint = repo.save();
    repo.remove("a");
    repo.save();

    let sweep = repo.store.begin_sweep().unwrap();
    let _reader = repo.store.gc_guard();
    repo.delete(&checkpoint);
    finish(sweep);

    assert!(repo.stores("being read"));
}

#[test]
fn a_checkpoint_that_is_added_and_deleted_during_a_sweep_is_kept_for_its_readers() {
    let mut repo = Fixture::new();
    let store = repo.store.clone();

    let sweep = store.begin_sweep().unwrap();
    repo.write("a", "being read");
    let checkpoint = repo.save();
    let _reader = store.gc_guard();
    repo.remove("a");
    repo.save();
    repo.delete(&checkpoint);
    finish(sweep);

    assert!(repo.stores("being read"));
}

#[test]
fn a_sweep_keeps_what_only_a_live_tree_or_a_stat_cache_knows() {
    let mut repo = Fixture::new();
    let store = repo.store.clone();
    repo.write("a", "unsaved");
    let checkpoint = repo.save();
    repo.delete(&checkpoint);

    repo.sweep();
    assert!(repo.stores("unsaved"));

    repo.working_copy.pending_stat_cache(&store).unwrap().save().unwrap();
    repo.working_copy.forget(&store, &[], None).unwrap();
    repo.sweep();
    assert!(repo.stores("unsaved"));

    let saved = repo.save();
    assert_eq!(repo.files(&saved), files(&[("a", "unsaved")]));
}

#[test]
fn a_sweep_keeps_what_a_damaged_tree_may_refer_to() {
    let mut repo = Fixture::new();
    repo.write("a", "behind the damage");
    let damaged = repo.save();
    repo.remove("a");
    repo.save();
    repo.damage(damaged.snapshot.tree);

    assert_eq!(repo.sweep(), Swept::AroundDamage);

    assert!(repo.stores("behind the damage"));
}

#[test]
fn a_sweep_keeps_what_a_second_damaged_tree_may_refer_to() {
    let mut repo = Fixture::new();
    for content in ["behind the first damage", "behind the second damage"] {
        repo.write("a", content);
        let damaged = repo.save();
        repo.remove("a");
        repo.save();
        repo.damage(damaged.snapshot.tree);

        assert_eq!(repo.sweep(), Swept::AroundDamage);

        assert!(repo.stores(content), "{content}");
    }
}

#[test]
fn sweeps_that_go_on_from_the_last_delete_exactly_what_nothing_needs() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut repo = Fixture::new();
    let mut kept = Vec::new();
    let contents = ["p", "q", "r", "s", "t", "u", "v", "w"];
    for _ in 0..60 {
        let path = ["a", "d/b", "d/e/c"][random.usize(..3)];
        repo.write(path, contents[random.usize(..contents.len())]);
        kept.push(repo.save());
        while kept.len() > random.usize(1..5) {
            repo.delete(&kept.remove(random.usize(..kept.len() - 1)));
        }
        if random.bool() {
            repo.sweep();
            let needed: Vec<String> =
                kept.iter().flat_map(|it| repo.files(it).into_values()).collect();
            for content in contents {
                assert_eq!(repo.stores(content), needed.contains(&content.into()), "{content}");
            }
        }
    }
}
