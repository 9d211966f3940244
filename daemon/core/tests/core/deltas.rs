//! Versions that are stored as deltas, beside sweeps, purges and damage.

use ckpt_core::cancellation::Cancellation;
use ckpt_core::maintenance::check::find_lost;
use ckpt_core::maintenance::purge::Purge;
use ckpt_core::model::{ObjectId, Record, RelPath};

use crate::fixture::{Fixture, files};

/// About 40 kB that hardly compress, with one line that is particular to the version.
fn version(n: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let line =
        |at| if at == n { format!("edit {n}\n") } else { format!("{:x}\n", random.u128(..)) };
    (0..1200).map(line).collect()
}

fn save_versions(repo: &mut Fixture, count: usize) -> Vec<Record> {
    let save = |n| {
        repo.write("a", version(n));
        repo.save()
    };
    (0..count).map(save).collect()
}

#[track_caller]
fn assert_holds(repo: &Fixture, checkpoint: &Record, n: usize) {
    assert!(repo.files(checkpoint) == files(&[("a", &version(n))]), "version {n}");
}

fn lost_checkpoints(repo: &Fixture) -> usize {
    let found = find_lost(&repo.store.gc_guard(), true, &Cancellation::default()).unwrap();
    found.lost.iter().map(|lost| lost.needed_by.len()).sum()
}

fn object_bytes_exceed(repo: &Fixture, bytes: usize) -> bool {
    repo.sql(&format!("SELECT 1 WHERE (SELECT sum(length(data)) FROM objects) > {bytes}")) > 0
}

#[test]
fn many_versions_of_a_file_cost_little_and_each_reads_back() {
    let mut repo = Fixture::new();
    let saved = save_versions(&mut repo, 70);
    assert!(!object_bytes_exceed(&repo, 90_000));
    saved.iter().enumerate().for_each(|(n, checkpoint)| assert_holds(&repo, checkpoint, n));
}

#[test]
fn a_change_in_a_large_directory_costs_little() {
    let mut repo = Fixture::new();
    (0..2000).for_each(|n| repo.write(&format!("d/{n}"), n.to_string()));
    repo.save();
    repo.write("d/7", "changed");
    let saved = repo.save();
    let newest = "SELECT 1 FROM objects WHERE rowid > (SELECT max(rowid) - 3 FROM objects)";
    assert_eq!(repo.sql(&format!("{newest} AND length(data) > 1000")), 0);
    assert_eq!(repo.files(&saved)["d/7"], "changed");
}

#[test]
fn a_sweep_keeps_a_base_for_as_long_as_a_delta_needs_it() {
    let mut repo = Fixture::new();
    let saved = save_versions(&mut repo, 12);
    repo.remove("a");
    repo.save();
    for checkpoint in &saved[..11] {
        repo.delete(checkpoint);
        repo.sweep();
        assert_holds(&repo, &saved[11], 11);
    }
    assert!(repo.stores(&version(0)) && !repo.stores(&version(1)));

    repo.delete(&saved[11]);
    repo.sweep();
    assert!((0..12).all(|n| !repo.stores(&version(n))));
}

#[test]
fn a_version_that_is_saved_during_a_sweep_keeps_its_base() {
    let mut repo = Fixture::new();
    let store = repo.store.clone();
    let saved = save_versions(&mut repo, 3);
    repo.remove("a");
    repo.save();
    saved.iter().for_each(|checkpoint| repo.delete(checkpoint));

    let mut sweep = store.begin_sweep().unwrap();
    let garbage = sweep.mark(&Cancellation::default()).unwrap().unwrap();
    repo.write("a", version(2));
    let again = repo.save();
    garbage.delete(&Cancellation::default()).unwrap();
    drop(sweep);
    repo.sweep();

    assert_holds(&repo, &again, 2);
    assert_eq!(lost_checkpoints(&repo), 0);
}

#[test]
fn a_purged_version_does_not_stay_as_the_base_of_another_path() {
    let mut repo = Fixture::new();
    save_versions(&mut repo, 2);
    repo.write("copy", version(1));
    repo.remove("a");
    let saved = repo.save();
    {
        let (paths, batch, history) =
            ([RelPath::new("a")], repo.store.batch(), repo.lock_history());
        Purge::plan(&batch, &history, &paths).unwrap().apply().unwrap();
    }
    repo.sweep();

    assert!(!repo.stores(&version(0)));
    assert!(repo.files(&saved) == files(&[("copy", &version(1))]));
}

#[test]
fn damage_takes_only_the_versions_that_are_based_on_it_and_check_names_them() {
    let mut repo = Fixture::new();
    let saved = save_versions(&mut repo, 20);
    repo.damage(ObjectId::of(version(3).as_bytes()));
    assert_eq!(lost_checkpoints(&repo), 1);
    repo.damage(ObjectId::of(version(8).as_bytes()));
    assert_eq!(lost_checkpoints(&repo), 9);
    for n in [0, 2, 4, 7, 16, 19] {
        assert_holds(&repo, &saved[n], n);
    }
}

#[test]
fn a_new_version_is_never_based_on_a_damaged_one() {
    let mut repo = Fixture::new();
    save_versions(&mut repo, 2);
    repo.damage(ObjectId::of(version(0).as_bytes()));
    repo.write("a", version(2));
    let saved = repo.save();
    assert_holds(&repo, &saved, 2);
}
