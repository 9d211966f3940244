//! Every release must open the stores of earlier releases, and still give the replies that they gave.
//!
//! `tests/fixtures/releases/` has a directory for each. Never edit one. To add the current release:
//! `cargo test --workspace -- --ignored record_this_release`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::gaps::add_skipped_test;
use crate::sandbox::{Sandbox, strings};

const ROOT: &str = "/nonexistent/project";
/// Commands that are run on each release's store.
const QUESTIONS: [&str; 11] = [
    "list --all",
    "show merging",
    "show tests-passing",
    "diff first merging",
    "log a -p",
    "sessions",
    "sessions s1",
    "note list",
    "note show note-fixture --format library",
    "cat merging a --staged",
    "check --deep",
];
/// Commands that are run in order in a new repo, to compare the shapes of their replies.
const COMMANDS: [&str; 27] = [
    "watch",
    "save A",
    "event pre-deploy",
    "run -- touch c",
    "note write --task x --next a:1",
    "resume",
    "gaps",
    "wrap-up",
    "why a",
    "pin A",
    "unpin A",
    "restore A -y",
    "undo -y",
    "revert latest --dry-run",
    "bisect --good A -- test ! -e c",
    "export A --git-tag",
    "purge c -y",
    "delete A -y",
    "prune -y",
    "status",
    "config",
    "doctor",
    "daemon status",
    "setup git --dry-run",
    "service install --dry-run",
    "show nothing",
    "unwatch",
];

fn releases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/releases")
}

fn answers(store: &Path) -> Value {
    let t = Sandbox::empty();
    t.configure("retention.max_age = '100years'");
    fs::copy(store, t.ckpt_home.join("ckpt.db")).unwrap();
    let mut answers: Value = QUESTIONS
        .iter()
        .map(|question| (*question, t.json(&format!("-C {ROOT} {question}"))))
        .collect();
    for id in strings(&answers["list --all"]["checkpoints"], "id") {
        answers["files"][&id] = t
            .files_of(&id)
            .iter()
            .map(|(path, what)| (format!("{path:?}"), what.as_str()))
            .collect();
    }
    answers["undo"] = t.json(&format!("-C {ROOT} undo --dry-run"))["plan"]["target"]["id"].take();
    answers
}

/// A value with each leaf replaced by the name of its type, and each list by its first item.
fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (name.as_str(), shape(value))).collect()
        }
        Value::Array(items) => items.iter().take(1).map(shape).collect(),
        Value::Null => Value::Null,
        Value::Bool(_) => "bool".into(),
        Value::Number(_) => "number".into(),
        Value::String(_) => "string".into(),
    }
}

fn interface() -> Value {
    let t = Sandbox::new();
    t.sh(&format!("ckptctl watch; {}", add_skipped_test("x")));
    let reply = |command: &str| {
        serde_json::from_str::<Value>(&t.attempt(&format!("ckptctl --json {command}")).1)
            .expect(command)
    };
    let replies: Value =
        COMMANDS.iter().map(|command| (*command, shape(&reply(command)))).collect();
    // The completion script has each command's flags.
    let script = t.sh("ckptctl completions fish");
    let mut flags = json!({});
    for line in script.lines().filter(|line| line.starts_with("complete")) {
        let words: Vec<&str> = line.split(" -d ").next().unwrap().split([' ', '"', ';']).collect();
        let after = |marks: &[&str]| {
            words
                .windows(2)
                .filter(|pair| marks.contains(&pair[0]))
                .map(|pair| pair[1])
                .collect::<Vec<_>>()
        };
        let mut command = after(&["__fish_ckptctl_using_subcommand"]);
        command.extend(
            after(&["__fish_seen_subcommand_from"]).into_iter().filter(|_| !words.contains(&"not")),
        );
        after(&["-s", "-l"])
            .into_iter()
            .for_each(|flag| flags[command.join(" ")][flag] = true.into());
    }
    let keys: Value =
        strings(&t.json("config")["settings"], "key").into_iter().map(|key| (key, true)).collect();
    json!({"replies": replies, "flags": flags, "settings": keys})
}

fn description() -> Value {
    let t = Sandbox::empty();
    t.sh("ckptctl daemon start");
    t.http("GET /v1/openapi.json", "").1
}

/// Describes the first thing that `old` has and `new` lacks. `new` may have more, and a null in
/// `old` matches anything.
fn first_missing(old: &Value, new: &Value, in_any_order: bool) -> Option<String> {
    match (old, new) {
        (Value::Null, _) => None,
        (Value::Object(fields), Value::Object(_)) => fields.iter().find_map(|(name, value)| {
            let is_prose = in_any_order
                && ["description", "summary", "version"].contains(&name.as_str())
                && value.is_string();
            first_missing(value, &new[name], in_any_order)
                .filter(|_| !is_prose)
                .map(|rest| format!("/{name}{rest}"))
        }),
        (Value::Array(old), Value::Array(new)) if in_any_order => old
            .iter()
            .find(|old| new.iter().all(|new| first_missing(old, new, true).is_some()))
            .map(|old| format!(" lacks {old}")),
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).find_map(|(old, new)| first_missing(old, new, false))
        }
        _ => (old != new).then(|| format!(" was {old}, and is {new}")),
    }
}

/// The schemas that requests use, where a new required field would break old clients.
fn request_schemas(description: &Value) -> Vec<String> {
    let paths = description["paths"].as_object().unwrap();
    let operations = paths.values().flat_map(|methods| methods.as_object().unwrap().values());
    let pointer = "/requestBody/content/application~1json/schema/$ref";
    let references = operations.filter_map(|operation| operation.pointer(pointer)?.as_str());
    references.map(|reference| reference[1..].into()).collect()
}

#[test]
fn the_store_and_interface_of_every_release_still_work() {
    let (interface, description, mut checked) = (interface(), description(), 0);
    for release in releases().read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let read = |name: &str| {
            serde_json::from_slice::<Value>(&fs::read(release.join(name)).unwrap()).unwrap()
        };
        let answers = answers(&release.join("store.sqlite"));
        assert_eq!(first_missing(&read("answers.json"), &answers, false), None, "{release:?}");
        assert_eq!(first_missing(&read("interface.json"), &interface, true), None, "{release:?}");
        let old = read("openapi.json");
        assert_eq!(first_missing(&old, &description, true), None, "{release:?}");
        for schema in request_schemas(&old) {
            let required = |description: &Value| {
                let text = description.pointer(&schema).unwrap().to_string();
                let lists = text.split("\"required\":").skip(1);
                lists.map(|rest| rest.split(']').next().unwrap().to_owned()).collect::<Vec<_>>()
            };
            assert_eq!(required(&old), required(&description), "{schema}");
        }
        checked += 1;
    }
    assert!(checked > 0 && first_missing(&json!({"a": [1]}), &json!({"a": [2]}), true).is_some());
}

#[test]
#[ignore = "writes the fixtures of a release"]
fn record_this_release() {
    let t = Sandbox::new();
    t.configure("capture.max_file_size = '2MiB'\ncapture.env = ['TZ']");
    t.sh(r"mkdir -p empty d; ln -s a link; echo x >d/$(printf '\377'); chmod 750 d; yes | head -c 1100K >large; truncate -s 3M huge; seq 999 >text
        printf '.env\n' >.gitignore; echo K=1 >.env; git init -q nested; echo n >nested/n; echo gone >purged; save first -m Hello --tag one; ckptctl pin first
        git checkout -qb side; echo side >a; git commit -qam side; git checkout -q main; echo main >a; git commit -qam main; fails git merge side; git add -N text; save conflict
        echo resolved >a; git add a; echo later >a; rm purged; save merging; ckptctl purge purged -y; git commit -qm merge
        ckptctl run -- true; fails ckptctl run -- false; for kind in pre-refactor pre-deploy verified; do ckptctl event $kind; done");
    t.claude_prompt("s1", "Edit b");
    t.claude_todo("s1", "Test");
    t.claude_runs("s1", "edit", "echo 2 >b; false");
    for event in ["Stop", "PreCompact", "SessionEnd"] {
        t.claude("s1", event, json!({"last_assistant_message": "Done."}));
    }
    fs::write(t.top.join("note"), include_str!("../fixtures/notes/state.md")).unwrap();
    t.sh("ckptctl note write ../note --topic fixture; save staged; echo 3 >b; git add b; restore staged; ckptctl daemon stop");
    t.sql(&format!("UPDATE repos SET root = CAST('{ROOT}' AS BLOB)"));
    t.sql(&format!(
        "UPDATE notes SET file = CAST('{ROOT}/.ai-session/STATE.md' AS BLOB) WHERE file IS NOT NULL"
    ));
    t.sql("INSERT INTO damaged_objects VALUES (zeroblob(32))");

    let release = releases().join(ckpt_api::VERSION);
    fs::create_dir_all(&release).unwrap();
    let store = release.join("store.sqlite");
    t.sql(&format!("VACUUM INTO '{}'", store.display()));
    for (name, value) in [
        ("answers.json", answers(&store)),
        ("interface.json", interface()),
        ("openapi.json", description()),
    ] {
        fs::write(release.join(name), format!("{value}\n")).unwrap();
    }
}
