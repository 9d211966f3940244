//! Fuzzes the parsers of REFs, trees and git's index.

use crate::history::reference;
use crate::model::{RelPath, is_safe_name};
use crate::test_hooks::fuzz::fuzz;
use crate::tree::Tree;
use crate::tree::testing::Memory;

#[test]
fn every_allowed_name_parses_as_a_ref() {
    let samples = "latest~2~ @10m @14:30 @2026-12-25T10:45:00+01:00 @2026-12-25 @300000y 9f3a";
    fuzz(&samples.split(' ').map(str::as_bytes).collect::<Vec<_>>(), |_, text| {
        if reference::parse(text, &chrono::Utc::now()).is_err() {
            assert!(reference::check_name(text).is_err());
        }
    });
}

#[test]
fn a_tree_that_decodes_has_only_safe_names() {
    let trees = Memory::default();
    let root = trees.build(&[("a", "1"), ("..x", "2"), (".gitx/c", "3"), ("d/", "")]);
    let encoded = trees.0.borrow()[&root].clone();
    fuzz(&[&encoded], |bytes, _| {
        let tree = Tree::decode(bytes).unwrap_or_default();
        assert!(tree.0.iter().all(|(name, _)| is_safe_name(name)));
    });
}

#[test]
fn the_git_index_parses_and_no_mutation_of_it_panics() {
    let indexes: [&[u8]; 2] = [
        include_bytes!("../tests/fixtures/indexes/version-3"),
        include_bytes!("../tests/fixtures/indexes/version-4"),
    ];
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
