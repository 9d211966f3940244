//! Feeds the readers mutations of real inputs. None may panic. `CKPT_LONG` makes it the long form.

use crate::gaps::{Evidence, Versions};
use crate::model::{RelPath, Tree, is_safe_name, reference, testing::Memory};
use crate::{gaps, history, notes, reports, shell};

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

fn fuzz(seeds: &[&[u8]], read: impl Fn(&[u8], &str) + std::panic::RefUnwindSafe) {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..if std::env::var_os("CKPT_LONG").is_some() { 100_000 } else { 1000 } {
        let bytes = mutated(&mut random, seeds);
        let outcome = std::panic::catch_unwind(|| read(&bytes, &ckpt_api::text::decode(&bytes)));
        assert!(outcome.is_ok(), "{:?}", bstr::BStr::new(&bytes));
    }
}

macro_rules! fixtures {
    ($($name:literal),*) => { [$(include_bytes!(concat!("../tests/fixtures/", $name)).as_slice()),*] };
}

#[test]
fn a_note_that_reads_can_be_printed_and_read_again() {
    let json: &[u8] = br#"{"task": "a", "next_actions": "b; c", "todos": [{"text": "d"}], "open_decisions": "x|y|z"}"#;
    fuzz(
        &[&fixtures!("notes/state.md", "notes/dated.md", "notes/library.md")[..], &[json]].concat(),
        |bytes, text| {
            let Ok(note) = notes::read(text) else { return };
            let _ = notes::gates::check(&note);
            let format = ["state", "dated", "library"][bytes.len() % 3].parse().unwrap();
            assert!(notes::read(&notes::render(&note, format)).is_ok());
            assert!(notes::filed::add_to_text(text, &["CK-1".into()]).contains("CK-1"));
        },
    );
}

#[test]
fn test_reports() {
    let others: [&[u8]; 3] = [
        b"TAP version 13\n1..2\nok 1 - a\nnot ok 2 - b # TODO\n",
        br#"{"results": {"summary": {"tests": 2, "failed": 0, "start": 1700000000000}}}"#,
        br#"{"status": "passed", "failedTests": []}"#,
    ];
    fuzz(
        &[
            &fixtures!("reports/nextest.xml", "reports/pytest.xml", "reports/vitest.xml")[..],
            &others,
        ]
        .concat(),
        |bytes, _| {
            for name in ["junit.xml", "a.trx", "a.tap", "ctrf-report.json", ".last-run.json"] {
                let _ = reports::parse(name.as_bytes(), bytes);
            }
        },
    );
}

#[test]
fn shell_lines() {
    let lines = [
        "cd a && FOO=1 cargo test -p x 2>&1 | tail -5",
        "bash -lc 'rm -rf \"$(pwd)/x\"; git push' &",
        "cat <<'E' >f\npytest\nE\nfor f in *; do sed -i s/a/b/ $f; done",
        "(timeout 5 npx vitest run || true)",
    ];
    fuzz(&lines.map(str::as_bytes), |_, text| {
        let call = ckpt_api::ToolCall { command: Some(text.into()), ..Default::default() };
        shell::intent_of(&call, &Default::default());
    });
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

#[test]
fn edits_are_merged_and_searched_for_gaps() {
    let base: &[u8] = b"#[ignore] // TODO\nfn a() {}\n@app.get('/x')\nregion = \"a\"\n# hard pin\nb==1.0\ntoken = 'k8Jq2mZp71x'\n";
    fuzz(&[base], |bytes, _| {
        assert_eq!(history::lines::merge(base, base, bytes).unwrap().text, bytes);
        assert_eq!(history::lines::merge(base, bytes, bytes).unwrap().text, bytes);
        let _ = history::lines::merge(base, &base[9..], bytes);
        let path = RelPath::new(["a.rs", "a.py", "requirements.txt", "a.tf"][bytes.len() % 4]);
        gaps::find(&Evidence::new(vec![Versions {
            path,
            before: Some(base.into()),
            after: Some(bytes.into()),
            inherited: Vec::new(),
        }]));
    });
}
