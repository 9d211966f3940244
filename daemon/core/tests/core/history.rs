//! Finding checkpoints: by REF, and by the path that they changed.

use chrono::Utc;
use ckpt_core::Error;
use ckpt_core::history::{log, reference, resolve};
use ckpt_core::model::RelPath;

use crate::fixture::Fixture;

#[test]
fn only_an_id_resolves_without_a_repo() {
    let mut f = Fixture::new();
    let first = f.save().id;
    let second = f.save().id;
    let find = |repo, text: &str| {
        let found = resolve(&f.store, repo, &reference::parse(text, &Utc::now())?)?;
        Ok(found.map(|record| record.id))
    };
    assert_eq!(find(Some(&f.id), "latest~1").unwrap().as_ref(), Some(&first));
    assert!(matches!(find(Some(&f.id), "latest~2"), Err(Error::RefTooFarBack { .. })));
    assert_eq!(find(None, &format!("{second}~1")).unwrap(), Some(first));
    assert_eq!(find(None, "latest").unwrap(), None);
}

#[test]
fn the_versions_of_a_path_skip_changes_to_its_neighbours() {
    let mut f = Fixture::new();
    f.write("dir/a", "1");
    let added = f.save().id;
    f.write("dir/b", "1");
    f.save();
    f.remove("dir/a");
    let deleted = f.save().id;
    f.save();
    let guard = f.store.gc_guard();
    let path = RelPath::new("dir/a");
    let ids =
        log::versions(&guard, &f.id, path.clone(), None).map(|version| version.unwrap().record.id);
    assert_eq!(Vec::from_iter(ids), [deleted, added]);
}
