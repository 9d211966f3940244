//! Whatever happens to a tree, the fast path sees what a walk sees, and a restore returns to it.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::sandbox::Sandbox;

fn path() -> impl Strategy<Value = String> {
    prop::collection::vec("[pqr]", 1..4).prop_map(|names| names.join("/"))
}

/// A shell command. Many fail, as when a parent is missing, and that is part of the test.
fn operation() -> impl Strategy<Value = String> {
    (0..11, path(), path(), 0..4).prop_map(|(which, p, q, n)| match which {
        0 | 1 => format!("mkdir -p $(dirname {p}); echo {n} >{p}"),
        2 => format!("cp -p {p} ../stamp && echo {n} >{p} && touch -r ../stamp {p}"),
        3 => format!("rm -rf {p}; mkdir -p {p}/{q}"),
        4 => format!("rm -rf {p}"),
        5 | 6 => format!("mv {p} {q}"),
        7 => format!("mv {p} ../away && mv {q} {p}; mv ../away {q}; rm -rf ../away"),
        8 => format!("rm -rf {p}; ln -s nowhere{n} {p}"),
        9 => format!("chmod 7{n}{n} {p}"),
        _ => format!("ln {p} {q}"),
    })
}

proptest! {
    #![proptest_config(Config { cases: 6, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..Config::default() })]

    #[test]
    fn every_checkpoint_is_exact(rounds in prop::collection::vec(prop::collection::vec(operation(), 1..10), 12)) {
        let t = Sandbox::new();
        t.sh("ckptctl watch");
        let mut states = Vec::new();
        for (n, operations) in rounds.iter().enumerate() {
            t.sh(&format!("(set +e; {}; :) 2>/dev/null; save S{n}", operations.join("\n")));
            states.push(t.files());
            prop_assert_eq!(&t.files_of(&format!("S{n}")), &states[n]);
        }
        for n in [7, 0, 11, 3] {
            let before = t.files();
            t.sh(&format!("restore S{n}"));
            prop_assert_eq!(&t.files(), &states[n]);
            if before != states[n] {
                t.sh("undo");
                prop_assert_eq!(t.files(), before);
            }
        }
    }
}
