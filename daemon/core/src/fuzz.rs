//! Fuzzes the readers of REFs, trees and git's index.

use crate::model::testing::Memory;
use crate::model::{RelPath, Tree, is_safe_name, reference};
use crate::test_hooks::fuzz::fuzz;

macro_rules! fixtures {
    ($($name:literal),*) => { [$(include_bytes!(concat!("../tests/fixtures/", $name)).as_slice()),*] };
}

#[test]
fn refs() {
    fuzz(
        &[
            "latest~2~",
            "@10m",
            "@14:30",
            "@2026-12-25T10:45:00+01:00",
            "@2026-12-25",
            "@300000y",
            "9f3a",
        ]
        .map(str::as_bytes),
        |_, text| {
            if reference::parse(text, &chrono::Utc::now()).is_err() {
                assert!(
                    reference::check_name(text).is_err(),
                    "a name that is allowed must be a REF"
                );
            }
        },
    );
}

#[test]
fn a_tree_that_decodes_has_only_safe_names() {
    let trees = Memory::default();
    let root = trees.build(&[("a", "1"), ("..x", "2"), (".gitx/c", "3"), ("d/", "")]);
    let encoded = trees.0.borrow()[&root].clone();
    fuzz(&[&encoded], |bytes, _| {
        assert!(
            Tree::decode(bytes).unwrap_or_default().0.iter().all(|(name, _)| is_safe_name(name))
        )
    });
}

#[test]
fn gits_index() {
    let indexes = fixtures!("indexes/version-3", "indexes/version-4");
    for index in indexes.map(|bytes| crate::git::index::parse(bytes).unwrap()) {
        let paths: Vec<_> = index.entries.iter().map(|entry| entry.path.to_string()).collect();
        assert_eq!(paths, ["d/e/one", "d/e/two", "d/three", "f/four", "new"]);
        assert!(index.entries[4].intent_to_add && index.entries[3].skip_worktree);
        assert_eq!(hex::encode(&index.entries[0].oid), crate::git::blob_id(b"", false).unwrap());
        assert!(index.trees.contains_key(&RelPath::new("d/e")));
        assert!(!index.trees.contains_key(&RelPath::root()));
    }
    fuzz(&indexes, |bytes, _| drop(crate::git::index::parse(bytes)));
}
