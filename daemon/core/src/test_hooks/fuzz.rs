//! Feeds a parser with mutations of real inputs, to find those on which it panics.

use bstr::BString;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

/// Texts that mean something to one parser or another.
#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "\n", "\r\n", "\0", "\u{feff}", "\u{a0}", "é", "文", "🦀", "\u{1b}[",
    "#", "## ", "- ", "1. ", "|", "```", "---",
    "\\", "\"", "'", "$(", "`", "<<E", "&&", ")",
    "{", "[", "<", "</", "&#x", "<![CDATA[",
    "~", "@", "..", "-1", "99999999999999999999", "1e999",
];

/// One of the samples, with up to five edits.
fn mutations(samples: &[&[u8]]) -> impl Strategy<Value = BString> + use<> {
    let sample = select(samples.iter().map(|sample| sample.to_vec()).collect::<Vec<_>>());
    let excerpt = (sample.clone(), any::<Index>()).prop_map(|(bytes, from)| {
        bytes[from.index(bytes.len() + 1)..].iter().take(80).copied().collect::<Vec<u8>>()
    });
    let repeated = (select(FRAGMENTS), 0..300usize).prop_map(|(text, n)| text.repeat(n).into());
    // How many bytes to remove, and what to insert in their place.
    let edit = prop_oneof![
        2 => (0..40usize, Just(Vec::new())),
        1 => (Just(usize::MAX), Just(Vec::new())),
        2 => (Just(1), vec(any::<u8>(), 1)),
        1 => (Just(0), excerpt),
        1 => (Just(0), repeated),
        5 => (Just(0), select(FRAGMENTS).prop_map(Vec::from)),
    ];
    (sample, vec((any::<Index>(), edit), 1..6)).prop_map(|(mut bytes, edits)| {
        for (at, (removed, inserted)) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..at + removed.min(bytes.len() - at), inserted);
        }
        bytes.into()
    })
}

/// Calls `parse` with each mutation as bytes and as text: 1,000 times, or 100,000 with `CKPT_LONG`.
/// The cases are the same in every run.
pub fn fuzz(samples: &[&[u8]], parse: impl Fn(&[u8], &str)) {
    let config = ProptestConfig {
        cases: if std::env::var_os("CKPT_LONG").is_some() { 100_000 } else { 1000 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let outcome = TestRunner::new(config).run(&mutations(samples), |bytes| {
        parse(&bytes, &ckpt_api::text::decode(&bytes));
        Ok(())
    });
    assert_eq!(outcome, Ok(()));
}
