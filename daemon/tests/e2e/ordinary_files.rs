//! Files as Windows and other editors save them give the same result as clean ones.

use serde_json::Value;

use crate::sandbox::Sandbox;

fn variants(clean: &str) -> [Vec<u8>; 6] {
    let windows = clean.replace('\n', "\r\n");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{windows}").encode_utf16().flat_map(bytes).collect()
    };
    [
        clean.into(),
        format!("\u{feff}{clean}").into(),
        windows.clone().into(),
        clean.trim_end().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ]
}

/// Puts each variant at `path`, and returns the one result that they all give.
fn result_of(path: &str, clean: &str, result: impl Fn(&Sandbox) -> Value) -> Value {
    let results = variants(clean).map(|bytes| {
        let t = Sandbox::watched();
        let file = t.repo.join(path);
        std::fs::create_dir_all(file.parent().unwrap())
            .and_then(|()| std::fs::write(file, bytes))
            .unwrap();
        result(&t)
    });
    assert!(results.iter().all(|result| *result == results[0]), "{results:#?}");
    results[0].clone()
}

#[test]
fn configuration() {
    for path in ["../ckpt/config.toml", ".ckpt.toml"] {
        let settings = result_of(
            path,
            "# é\n[capture]\nexclude = [\n  'é',\n]\n[Retention]\nmax_age = '30d'\n",
            |t| t.json("config")["settings"].take(),
        );
        assert!(settings.to_string().contains("30days") && settings.to_string().contains('é'));
    }
}

#[test]
fn notes_that_are_written_or_found() {
    for (path, command) in
        [("../note", "note write ../note"), (".ai-session/STATE.md", "note show")]
    {
        let note = result_of(path, include_str!("../fixtures/notes/state.md"), |t| {
            let mut note = t.json(command)["note"].take();
            (note["time"], note["git"]) = (Value::Null, Value::Null);
            note
        });
        assert!(note["next_action"].is_string());
    }
}

#[test]
fn agent_settings() {
    let settings = result_of("../home/.claude/settings.json", "{\n  \"model\": \"é\"\n}\n", |t| {
        t.sh("cp ~/.claude/settings.json ../before; ckptctl setup claude --yes");
        let text = ckpt_api::text::decode(
            &std::fs::read(t.top.join("home/.claude/settings.json")).unwrap(),
        );
        t.sh("ckptctl setup claude --remove --yes; cmp ~/.claude/settings.json ../before");
        serde_json::from_str(&text.replace(t.top.to_str().unwrap(), "")).unwrap()
    });
    assert!(settings["model"] == "é" && settings["hooks"].is_object());
}

#[test]
fn test_reports() {
    let junit = "<?xml version=\"1.0\" encoding=\"utf-16\"?>\n<testsuite tests=\"1\" failures=\"1\">\n<testcase name=\"é\"><failure/></testcase>\n</testsuite>\n";
    for (name, report) in
        [("junit.xml", junit), ("results.tap", "TAP version 13\n1..1\nnot ok 1 - é\n")]
    {
        let failing = result_of("../report", report, |t| {
            t.configure("triggers.test_markers = ['results.tap']");
            t.attempt(&format!("ckptctl run -- cp ../report {name}"));
            t.repo_status()["last_test"]["failing"].take()
        });
        assert_eq!(failing[0], "é");
    }
}
