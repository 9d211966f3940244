//! Fuzzes the parsers of notes, test reports, shell lines and edits.

use ckpt_core::history;
use ckpt_core::history::lines::OnConflict;
use ckpt_core::model::RelPath;
use ckpt_core::test_hooks::fuzz::fuzz;

use crate::gaps::evidence::{Evidence, Versions};
use crate::test_runs::reports;
use crate::{gaps, notes};

macro_rules! fixture {
    ($name:literal) => {
        include_bytes!(concat!("../tests/fixtures/", $name))
    };
}

#[test]
fn a_note_that_reads_can_be_printed_and_read_again() {
    let samples: [&[u8]; 4] = [fixture!("notes/state.md"), fixture!("notes/dated.md"), fixture!("notes/library.md"),
br#"{"task": "a", "next_actions": "b; c", "todos": [{"text": "d"}], "open_decisions": "x|y|z"}"#];
    fuzz(&samples, |bytes, text| {
        let Ok(note) = notes::read::read(text) else { return };
        let _ = notes::checks::check(&note);
        let format = ["state", "dated", "library"][bytes.len() % 3].parse().unwrap();
        assert!(notes::read::read(&notes::render(&note, format)).is_ok());
        assert!(notes::filed::add_to_text(text, &["CK-1".into()]).contains("CK-1"));
    });
}

#[test]
fn no_test_report_panics() {
    let samples: [&[u8]; 6] = [
        fixture!("reports/nextest.xml"),
        fixture!("reports/pytest.xml"),
        fixture!("reports/vitest.xml"),
        b"TAP version 13\n1..2\nok 1 - a\nnot ok 2 - b # TODO\n",
        br#"{"results": {"summary": {"tests": 2, "failed": 0, "start": 1700000000000}}}"#,
        br#"{"status": "passed", "failedTests": []}"#,
    ];
    fuzz(&samples, |bytes, _| {
        for name in ["junit.xml", "a.trx", "a.tap", "ctrf-report.json", ".last-run.json"] {
            let _ = reports::parse(name.as_bytes(), bytes);
        }
    });
}

#[test]
fn no_shell_line_panics() {
    let lines = [
        "cd a && FOO=1 cargo test -p x 2>&1 | tail -5",
        "bash -lc 'rm -rf \"$(pwd)/x\"; git push' &",
        "cat <<'E' >f\npytest\nE\nfor f in *; do sed -i s/a/b/ $f; done",
        "(timeout 5 npx vitest run || true)",
    ];
    fuzz(&lines.map(str::as_bytes), |_, text| {
        ckpt_api::shell::Intent::of(text, &Default::default(), &Default::default());
        ckpt_api::shell::TestCommand::of_script(text, &Default::default(), &Default::default());
    });
}

#[test]
fn edits_are_merged_and_searched_for_gaps() {
    let base: &[u8] = b"#[ignore] // TODO\nfn a() {}\n@app.get('/x')\nregion = \"a\"\n# hard pin\nb==1.0\ntoken = 'k8Jq2mZp71x'\n";
    fuzz(&[base], |bytes, _| {
        assert_eq!(history::lines::merge(base, base, bytes, OnConflict::Mark).unwrap().text, bytes);
        assert_eq!(
            history::lines::merge(base, bytes, bytes, OnConflict::Mark).unwrap().text,
            bytes
        );
        for on_conflict in [OnConflict::Mark, OnConflict::KeepOurs] {
            let _ = history::lines::merge(base, &base[9..], bytes, on_conflict);
        }
        let path = RelPath::new(["a.rs", "a.py", "requirements.txt", "a.tf"][bytes.len() % 4]);
        let versions = Versions {
            path,
            before: Some(base.into()),
            after: Some(bytes.into()),
            inherited: Vec::new(),
        };
        gaps::rules::find(&Evidence::new(vec![versions]));
    });
}
