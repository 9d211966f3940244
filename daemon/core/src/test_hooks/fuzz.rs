//! Feeds a reader mutations of real inputs. It must not panic. `CKPT_LONG` selects the long form.

const FRAGMENTS: [&str; 36] = [
    "\n",
    "\r\n",
    "\0",
    "\u{feff}",
    "\u{a0}",
    "é",
    "文",
    "🦀",
    "\u{1b}[",
    "#",
    "## ",
    "- ",
    "1. ",
    "|",
    "```",
    "---",
    "\\",
    "\"",
    "'",
    "$(",
    "`",
    "<<E",
    "&&",
    ")",
    "{",
    "[",
    "<",
    "</",
    "&#x",
    "<![CDATA[",
    "~",
    "@",
    "..",
    "-1",
    "99999999999999999999",
    "1e999",
];

fn mutated(random: &mut fastrand::Rng, seeds: &[&[u8]]) -> Vec<u8> {
    let mut bytes = seeds[random.usize(..seeds.len())].to_vec();
    for _ in 0..random.usize(1..6) {
        let at = random.usize(..=bytes.len());
        let end = bytes.len().min(at + random.usize(..40));
        let other = seeds[random.usize(..seeds.len())];
        let fragment = FRAGMENTS[random.usize(..FRAGMENTS.len())];
        let (range, with): (_, Vec<u8>) = match random.u8(..12) {
            0 | 1 => (at..end, Vec::new()),
            2 => (at..bytes.len(), Vec::new()),
            3 | 4 => (at..end.min(at + 1), vec![random.u8(..)]),
            5 => (
                at..at,
                other.iter().skip(random.usize(..=other.len())).take(80).copied().collect(),
            ),
            6 => (at..at, fragment.repeat(random.usize(..300)).into()),
            _ => (at..at, fragment.into()),
        };
        bytes.splice(range, with);
    }
    bytes
}

pub fn fuzz(seeds: &[&[u8]], read: impl Fn(&[u8], &str) + std::panic::RefUnwindSafe) {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..if std::env::var_os("CKPT_LONG").is_some() { 100_000 } else { 1000 } {
        let bytes = mutated(&mut random, seeds);
        let outcome = std::panic::catch_unwind(|| read(&bytes, &ckpt_api::text::decode(&bytes)));
        assert!(outcome.is_ok(), "{:?}", bstr::BStr::new(&bytes));
    }
}
