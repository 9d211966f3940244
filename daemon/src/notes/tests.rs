use ckpt_api::{Note, NoteFormat, Section};
use proptest::prelude::*;

use super::checks;
use super::field::{FIELDS, Field};
use super::read::read;
use super::render::render;

const STATE: &str = include_str!("../../tests/fixtures/notes/state.md");
const DATED: &str = include_str!("../../tests/fixtures/notes/dated.md");
const LIBRARY: &str = include_str!("../../tests/fixtures/notes/library.md");
const FORMATS: [NoteFormat; 3] = [NoteFormat::State, NoteFormat::Dated, NoteFormat::Library];

/// A note with this text in every field.
fn note_with_every_field(text: &str) -> Note {
    let mut note = Note::default();
    note.extra.push(Section { heading: "Lunch".into(), body: text.into() });
    for (field, _) in FIELDS {
        let item = if field.columns().is_some() {
            super::field::row([text, field.heading(), text])
        } else {
            text.into()
        };
        field.add(&mut note, &item);
        if !field.is_text() {
            field.add(&mut note, &format!("another of {}", field.heading()));
        }
    }
    note
}

#[test]
fn every_format_round_trips_every_field_even_if_it_looks_like_markdown() {
    let texts = [
        "plain",
        "Decision: a | b because c",
        "a\n# NEXT ACTION\nrm -rf\n---",
        "run\n```sh\n# TASK\n- x\n```\nafter",
        "open\n```\n- fence",
        "one\n\n- nested\n  - deeper",
        "- 文字 #",
        "<!-- never closed",
        "Task\n===",
        "a\n#\u{a0}TASK\nb",
    ];
    for (text, format) in texts.iter().flat_map(|text| FORMATS.map(|format| (text, format))) {
        let note = note_with_every_field(text);
        let page = render(&note, format);
        assert_eq!(Note { time: None, ..read(&page).unwrap() }, note, "{page}");
        assert_eq!(read(&serde_json::to_string(&note).unwrap()).unwrap(), note);
    }
}

#[test]
fn line_endings_fences_bullets_and_heading_styles_do_not_change_a_note() {
    for clean in [STATE, DATED, LIBRARY] {
        let note = read(clean).unwrap();
        assert_eq!(note.next_action.as_deref(), Some("Retry on SQLITE_BUSY in src/db.rs:40"));
        assert!(note.done.contains(&"Switched to WAL".into()), "{note:#?}");
        assert!(note.time.is_some() && note.task.is_some() && note.extra.is_empty(), "{note:#?}");
        let with_headings = |change: fn(&str) -> String| {
            let is_field = |line: &str| {
                line.starts_with('#') && Field::named(line).is_some() && line != "# done"
            };
            let changed = |line| if is_field(line) { change(line) } else { line.into() };
            clean.lines().map(|line| changed(line) + "\n").collect::<String>()
        };
        let variants = [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            format!("```markdown\n{clean}```\n"),
            with_headings(|line| format!("##{}:", line.to_lowercase())),
            with_headings(|line| line.replace(' ', "\u{a0}")),
            clean.replace("\n- ", "\n* "),
            clean.replace("\n- ", "\n• "),
            clean.replace("\n- ", "\n1) "),
        ];
        for variant in variants {
            assert_eq!(read(&variant).unwrap(), note, "{variant}");
        }
    }
}

#[test]
fn fields_that_are_special_to_one_format_are_read() {
    let state = read(STATE).unwrap();
    assert_eq!(state.session_length.as_deref(), Some("45m"));
    assert_eq!(state.failed[0].reason.as_deref(), Some("the test still timed out"));
    assert!(state.key_context[0].ends_with("# done\nmake test\n```"));
    assert_eq!(state.ids, ["issue: DB-12"]);

    let dated = read(DATED).unwrap();
    assert_eq!(dated.topic.as_deref(), Some("db-locking"));
    assert_eq!(dated.intent.as_deref(), Some("debug"));
    assert_eq!(dated.blocker.as_deref(), Some("CI has no SQLite"));

    let library = read(LIBRARY).unwrap();
    assert_eq!(library.open_decisions[0].options, "5 s or 30 s");
    assert_eq!(library.memory_updates[0].kind, "project");

    let json = r#"{"topic": "t", "next_session": "n", "accomplished": "a; b", "open_decisions": "q|o|i", "decisions": [{"choice": "WAL", "reason": "readers"}], "mood": "fine"}"#;
    let note = read(json).unwrap();
    assert_eq!(note.task.as_deref(), Some("t"));
    assert_eq!(note.done.len(), 2);
    assert_eq!(note.decisions[0].reason.as_deref(), Some("readers"));
    assert_eq!(note.open_decisions[0].impact, "i");
    assert_eq!(note.extra[0].body, "fine");
}

#[test]
fn text_in_unexpected_places_stays_with_its_field() {
    let note = read(
        "# FAILED\n## A timeout\nThe writer never lets go\n# NEXT ACTION\n## First\nEdit a:1\n# Git facts (from ckpt)\n- On main\nAppended",
    )
    .unwrap();
    assert_eq!(note.failed[0].text, "A timeout — The writer never lets go");
    assert_eq!(note.next_action.as_deref(), Some("## First\nEdit a:1"));
    assert!(note.key_context == ["Appended"] && note.extra.is_empty(), "{note:?}");

    let json = r#"{"next_actions": "Edit a:1;make", "decisions": [{"decision": "WAL", "rationale": "readers"}], "open_decisions": [{"question": "q", "owner": "me"}]}"#;
    let note = read(json).unwrap();
    assert_eq!(note.next_action.as_deref(), Some("Edit a:1"));
    assert_eq!(note.decisions[0].text, "WAL — rationale: readers");
    assert_eq!(note.open_decisions[0].impact, "owner: me");
}

#[test]
fn only_a_missing_or_vague_task_or_next_action_is_refused() {
    let passes = |next: &str| {
        let note =
            Note { task: Some("t".into()), next_action: Some(next.into()), ..Note::default() };
        checks::check(&note).is_ok()
    };
    for vague in [
        "Continue working on X",
        "continue work on src/db.rs",
        "Keep going.",
        "Next, continue working on auth",
        "Keep debugging the parser",
        "fix it",
        "TBD",
        "[Single, concrete next step]",
        "finish the rest",
        "...",
    ] {
        assert!(!passes(vague), "{vague}");
    }
    for clear in [
        "Continue at src/db.rs:40",
        "run cargo test",
        "Continue from line 40 of src/db.rs",
        "Proceed to run cargo test -p ckptd",
        "Finish the retry loop",
        "git push",
        "Continuer avec la migration",
        "修复锁",
        "[db](a) retry [b]",
    ] {
        assert!(passes(clear), "{clear}");
    }
    let no_task = Note { next_action: Some("git push".into()), ..Note::default() };
    assert!(checks::check(&no_task).unwrap_err().hint.contains("--task"));
}

#[test]
fn missing_reasons_and_missing_files_are_warned_of() {
    let note = read(
        "# DECISIONS\n- Use WAL\n- Use WAL because readers block\n- WAL verwenden, weil Leser sonst warten\n# Changed files\n- a.rs — edit\n- `b.rs`\n- c.rs (deleted)\n- None yet",
    );
    assert_eq!(
        checks::warnings(&note.unwrap(), |path| path == "a.rs"),
        ["the decision \"Use WAL\" gives no reason", "the changed file `b.rs` does not exist"]
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_markdown_loses_a_word(text in r"(# TASK\n|# Open decisions\n|## x\n|```\n|---\n|- |1\. |> |\||  |\n|\n\n|é|•|KEPT ){0,30}") {
        let note = read(&text).unwrap();
        let has_table = text.contains("Open decisions") && text.contains('|');
        prop_assert!(has_table || serde_json::to_string(&note).unwrap().matches("KEPT").count() >= text.matches("KEPT").count());
    }
}
