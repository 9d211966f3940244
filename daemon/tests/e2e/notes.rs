//! Handoff notes and `resume`.

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, strings, wait_for};

const STATE: &str = include_str!("../fixtures/notes/state.md");
const DATED: &str = include_str!("../fixtures/notes/dated.md");
const LIBRARY: &str = include_str!("../fixtures/notes/library.md");
const WRITE: &str = "ckptctl note write --next 'Edit a:1' --task";

fn notes(t: &Sandbox) -> Vec<Value> {
    t.json("note list")["notes"].as_array().unwrap().clone()
}

fn tasks(t: &Sandbox) -> Vec<String> {
    notes(t).iter().map(|stored| stored["note"]["task"].as_str().unwrap().into()).collect()
}

/// The text that the session-start hook gives to the agent.
fn injected(t: &Sandbox, session: &str) -> String {
    let reply: Value = serde_json::from_str(&t.claude(session, "SessionStart", json!({}))).unwrap();
    reply["hookSpecificOutput"]["additionalContext"].as_str().unwrap().into()
}

#[test]
fn a_state_note_keeps_its_predecessor_and_leaves_git_status_clean() {
    let t = Sandbox::new();
    std::fs::write(t.top.join("note.md"), STATE).unwrap();
    let said = t.sh("ckptctl note write ../note.md");
    assert_says(
        &said,
        &["=== CHECKPOINT SAVED ===", "Location: .ai-session/STATE.md", "/session-init", "Tip:"],
    );
    assert_eq!(t.sh("git status --porcelain"), "");
    let first = t.read(".ai-session/STATE.md");
    assert!(
        first.starts_with("---\ncheckpoint_time: 20")
            && first.contains("session_duration: 45m")
            && !first.contains("2026-12-01")
    );

    t.sh(&format!("echo 2 >b; {WRITE} second"));
    assert_eq!(t.read(".ai-session/STATE.backup.md"), first);
    assert_eq!(t.sh("ckptctl note show").trim_end(), t.read(".ai-session/STATE.md"));
    let shown = t.json("show latest");
    assert_eq!(
        [&shown["kind"], &shown["note"]["git"]["branch"], &shown["note"]["git"]["uncommitted"]],
        [&json!("manual"), &json!("main"), &json!([{"path": "b"}])]
    );
    assert_eq!(tasks(&t).len(), 2, "our own files are not imported again");
}

#[test]
fn two_sessions_never_overwrite_each_other_and_resume_says_what_changed() {
    let t = Sandbox::new();
    let said = t.sh(&format!(
        "for n in 1 2; do {WRITE} N$n --session s$n --topic 'Same topic' --format dated; done"
    ));
    assert_says(
        &said,
        &[
            "Checkpoint saved → context/checkpoints/20",
            "-same-topic",
            "- Active task: N2",
            "- Next: Edit a:1",
            "0 files modified durable, 0 in-flight",
        ],
    );
    assert_eq!(
        (t.sh("ls context/checkpoints").lines().count(), tasks(&t)),
        (2, vec!["N2".into(), "N1".into()])
    );

    t.sh("ckptctl run -- true; git checkout -qb dev; echo 2 >a; git commit -qam 'Mend a'");
    let resume = t.json("resume");
    assert_eq!(
        (&resume["note"]["task"], &resume["others"][0]["note"]["task"]),
        (&json!("N2"), &json!("N1"))
    );
    let text = t.sh("ckptctl resume");
    assert!(text.starts_with("Next action: Edit a:1"));
    assert_says(
        &text,
        &[
            "was on main",
            "now on dev",
            "Mend a",
            "1 file changed: M a",
            "No test run is known",
            "last green checkpoint",
            "N1",
        ],
    );
    assert_says(
        &t.sh(&format!(
            "git checkout -q main; ckptctl resume {}",
            resume["others"][0]["checkpoint"]["id"]
        )),
        &["Task: N1", "No file has changed", "(`true`) passed"],
    );
}

#[test]
fn a_library_note_stays_in_the_reading_room() {
    let t = Sandbox::new();
    let write = format!("{WRITE} t --topic 'DB: locking!' --format library");
    assert_says(&t.fails(&write), &["no reading room", "Your text is kept"]);
    let config = |checkpoints: &str| {
        format!(
            r"printf '\357\273\277reading_room:\r\n  path: ../room\r\ncheckpoints:\r\n  path: {checkpoints}\r\n' >library-config.yaml"
        )
    };
    t.sh("mkdir ../room ../elsewhere; ln -s ../elsewhere ../room/link");
    for outside in ["../room/../elsewhere", "../room/link/x", "../room/missing/../link"] {
        assert_says(
            &t.fails(&format!("{}; {write}", config(outside))),
            &["outside the reading room"],
        );
    }
    assert!(notes(&t).is_empty() && t.sh("ls ../elsewhere").is_empty());

    assert_says(
        &t.sh(&format!("{}; {write}", config("../room/mine"))),
        &["room/mine/20", "-db-locking-checkpoint.md. Memory updated."],
    );
    t.configure("notes.reading_room = '~/room'");
    t.sh(&format!("echo 'notes.reading_room = \"../elsewhere\"' >.ckpt.toml; {write}"));
    assert_says(
        &t.sh("cat ~/room/checkpoints/*-checkpoint.md"),
        &["# DB: locking! — Session Checkpoint", "> **Next Session:** Edit a:1"],
    );
    assert_says(
        &t.fails(&format!("ln -s ../elsewhere .ai-session; {WRITE} t")),
        &["outside the repo"],
    );
}

#[test]
fn a_refused_note_is_kept_as_a_draft_and_minor_problems_only_warn() {
    let t = Sandbox::new();
    let refusal = t.fails(
        "echo '# Done\n- precious' | ckptctl note write - --task t --next 'continue working on X'",
    );
    assert_says(&refusal, &["is vague", "--force"]);
    let again = refusal.rsplit('`').nth(1).unwrap();
    let warnings = t.sh(&format!("{again} --next 'Edit a:1' --decision 'Use WAL' --changed gone.rs --context 'TOKEN=abcd1234' 2>&1"));
    assert_says(&warnings, &["\"Use WAL\" gives no reason", "gone.rs does not exist", "redacted"]);
    assert_eq!(
        [&notes(&t)[0]["note"]["done"], &notes(&t)[0]["note"]["key_context"]],
        [&json!(["precious"]), &json!(["TOKEN=[redacted]"])]
    );
}

#[test]
fn a_note_needs_a_task_unless_forced_and_may_be_in_any_language() {
    let t = Sandbox::new();
    assert_says(
        &t.fails("echo '{\"done\": [\"x\"]}' | ckptctl note write"),
        &["no task", "--task"],
    );
    t.sh("ckptctl note write --done x --force; ckptctl note write --task '修复锁' --next '继续编辑数据库'");
}

#[test]
fn given_nothing_it_opens_the_editor_on_a_draft() {
    let t = Sandbox::new();
    assert_says(&t.fails("ckptctl note write"), &["EDITOR"]);
    t.sh(r##"echo 2 >b; printf '#!/bin/sh\ncp "$2" ../draft; printf "# Task\\nEdited\\n# Next action\\nRun make\\n" >>"$2"' >../bin/ed; chmod +x ../bin/ed; EDITOR='ed -w' ckptctl note write"##);
    assert_says(&t.read("../draft"), &["# NEXT ACTION\n<!-- ckpt:", "## Changed Files\n\n- b"]);
    let note = &notes(&t)[0]["note"];
    assert_eq!(
        [&note["task"], &note["done"], &note["files_changed"]],
        [&json!("Edited"), &json!([]), &json!(["b"])]
    );
}

#[test]
fn note_files_that_others_write_are_imported_once_and_outlive_a_restore() {
    let t = Sandbox::new();
    t.configure("notes.reading_room = 'room'");
    t.sh("save A; mkdir -p .ai-session context/checkpoints room/checkpoints");
    let files = [
        (".ai-session/STATE.md", STATE),
        ("context/checkpoints/2026-12-01-0900-db.md", DATED),
        ("room/checkpoints/2026-12-01-db-checkpoint.md", LIBRARY),
    ];
    for (n, (file, text)) in files.into_iter().enumerate() {
        std::fs::write(t.top.join("note"), text).unwrap();
        t.sh(&format!("mv ../note {file}"));
        wait_for(file, || t.sql("SELECT checkpoint FROM notes").len() == n + 1);
        assert_says(
            &t.sh(&format!("ckptctl note show {file} --format library")),
            &["Next Session:** Retry on SQLITE_BUSY"],
        );
    }
    assert_says(
        &t.sh("ckptctl daemon restart; echo 2 >a; restore A"),
        &["STATE.md: a note, which a restore never deletes"],
    );
    assert!(files.iter().all(|(file, _)| t.has(file)) && notes(&t).len() == 3);

    t.sh("git add .; git commit -qm notes; git clone -q . ../theirs; ckptctl watch ../theirs");
    assert_eq!(
        t.json("-C ../theirs note list")["notes"],
        json!([]),
        "a checked-out note is about another tree"
    );
}

#[test]
fn a_session_that_asks_for_no_note_leaves_one_for_the_next() {
    let t = Sandbox::watched();
    assert_eq!(t.claude("reader", "SessionStart", json!({})), "");
    t.claude_runs("reader", "cat a", ":");
    t.claude("reader", "SessionEnd", json!({}));
    assert!(notes(&t).is_empty(), "it changed no file");

    t.claude_prompt("one", "Fix the lock test");
    t.claude_runs("one", "edit", "echo 2 >a");
    t.claude_runs(
        "one",
        "pytest",
        r"printf '1..1\nnot ok 1 - locks\n' >out.tap; echo database is locked; exit 1",
    );
    let todos = json!([{"content": "Use WAL", "status": "completed"}, {"content": "Add a retry", "status": "pending"}]);
    t.claude(
        "one",
        "PostToolUse",
        json!({"tool_name": "TodoWrite", "tool_input": {"todos": todos}}),
    );
    let buffers = json!({"path": t.repo, "agent": "vim", "session": "e", "event": {"type": "buffers", "unsaved": ["draft.md"]}});
    t.http("POST /v1/hooks", &buffers.to_string());
    t.claude("one", "PreCompact", json!({}));
    assert_says(&injected(&t, "one"), &["Task: Fix the lock test"]);
    t.claude("one", "SessionEnd", json!({}));
    assert!(notes(&t).iter().all(|note| note["derived"] == true) && !t.has(".ai-session"));

    t.sh("echo 3 >b");
    let context = injected(&t, "two");
    assert!(
        context.starts_with("Next action: Add a retry") && !context.contains("Use WAL"),
        "{context}"
    );
    assert_says(
        &context,
        &[
            "Fix the lock test",
            "failed: locks",
            "`pytest` exited with 1 — database is locked",
            "derived",
            "M b",
            "- a",
            "draft.md",
        ],
    );
    for (agent, mut start, field) in [
        (
            "cursor",
            json!({"conversation_id": "c", "hook_event_name": "sessionStart"}),
            "additional_context",
        ),
        ("copilot --event sessionStart", json!({"sessionId": "k"}), "additionalContext"),
    ] {
        start["cwd"] = json!(t.repo);
        let reply = t.hook_raw(agent, start.to_string().as_bytes());
        assert_eq!(serde_json::from_str::<Value>(&reply).unwrap()[field], context);
    }
}

#[test]
fn a_session_that_is_told_to_continue_passes_the_task_on() {
    let t = Sandbox::watched();
    t.claude_todo("0", "Add a header row");
    let after = |session: &str, prompt: &str| {
        t.claude_prompt(session, prompt);
        t.claude_runs(session, "edit", "echo more >>a");
        t.claude(session, "SessionEnd", json!({}));
        t.sh("ckptctl resume")
    };
    after("0", "Build CSV export");
    after("1", "continue");
    let brief = after("2", "OK, go on, with tabs");
    assert!(
        brief.starts_with("Next action: Add a header row\n\nTask: Build CSV export"),
        "{brief}"
    );
    assert!(brief.contains("with tabs") && !brief.contains("Other recent"), "{brief}");
    assert!(after("3", "Fix the logo").starts_with("Task: Fix the logo"));
}

#[test]
fn a_free_form_state_file_is_kept_and_an_edit_does_not_revive_an_old_note() {
    let t = Sandbox::watched();
    t.sh("mkdir .ai-session; echo 'loose thoughts' >.ai-session/STATE.md");
    t.sh(&format!("{WRITE} old --format dated; {WRITE} mid; {WRITE} new"));
    assert_eq!(notes(&t)[3]["note"]["extra"][0]["body"], "loose thoughts");
    t.sh("sed -i 's/a:1/a:11/' context/checkpoints/*.md");
    wait_for("the edit's import, behind the current note", || {
        let notes = notes(&t);
        notes.len() == 5 && t.json("resume")["note"]["task"] == "new"
    });
}

#[test]
fn a_derived_note_never_hides_a_written_one_and_a_long_one_fits_the_cap() {
    let t = Sandbox::watched();
    t.sh(&format!("{WRITE} Written --context \"$(seq 9000)\" --done \"$(seq 9000)\""));
    let file = t.read(".ai-session/STATE.md");
    t.claude_prompt("s", "Something else");
    t.claude_runs("s", "edit", "echo 2 >a");
    t.claude("s", "SessionEnd", json!({}));
    let context = injected(&t, "next");
    assert!(
        context.starts_with("Next action: Edit a:1\n\nTask: Written") && context.len() <= 9500,
        "{context}"
    );
    assert_says(&context, &["Task: Something else", "M a", "Cut short"]);
    assert_eq!(t.read(".ai-session/STATE.md"), file);
}

#[test]
fn a_restore_makes_its_checkpoints_note_or_to_dos_the_current_ones() {
    let t = Sandbox::watched();
    t.claude_todo("s", "Early step");
    t.sh(&format!("save plain; echo 1 >a; {WRITE} first; echo 2 >a; {WRITE} second"));
    let current = || t.json("resume")["note"].clone();
    assert_says(&t.sh("restore note-first"), &["become the current ones: first"]);
    assert_eq!(current()["task"], "first");
    t.sh("undo");
    assert_eq!(current()["task"], "second");
    t.sh("restore plain");
    assert!(current()["task"].is_null() && strings(&current()["todos"], "text") == ["Early step"]);
}

#[test]
fn the_memory_pointer_is_one_file_and_one_line_for_all_worktrees() {
    let t = Sandbox::new();
    t.sh(&format!("{WRITE} unseen; test ! -e ~/.claude"));
    let project = t.repo.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let dir = format!("../home/.claude/projects/{project}/memory");
    t.sh(&format!("mkdir -p {dir}; printf '# Index\\r\\n- [Mine](mine.md)' >{dir}/MEMORY.md; echo mine >{dir}/mine.md; {WRITE} first
                   git worktree add -q ../w; cd ../w; {WRITE} 'Fix: \"it\"' --topic locks --decision 'WAL because readers'"));
    assert_eq!(
        t.read(&format!("{dir}/MEMORY.md")),
        "# Index\r\n- [Mine](mine.md)\r\n- [locks Session Checkpoint](ckpt-checkpoint.md) — Fix: \"it\""
    );
    let pointer = t.read(&format!("{dir}/ckpt-checkpoint.md"));
    assert_says(
        &pointer,
        &[
            r#"description: "Fix: \"it\"""#,
            "type: project",
            "/w/.ai-session/STATE.md",
            "Resume point: Edit a:1",
            "WAL because readers",
        ],
    );
    assert_eq!(t.read(&format!("{dir}/mine.md")), "mine");
}

#[test]
fn an_empty_config_variable_puts_no_memory_in_the_repo() {
    let t = Sandbox::new();
    t.configure("notes.reading_room = '~/room'");
    t.sh(&format!("CLAUDE_CONFIG_DIR= {WRITE} t --format library"));
    assert!(!t.has("projects"));
    assert_says(&t.sh("cat ~/.claude/projects/*/memory/MEMORY.md"), &["ckpt-checkpoint.md"]);
}

#[test]
fn the_commands_that_follow_a_note_work_from_a_subdirectory() {
    let t = Sandbox::watched();
    let said = t.sh("mkdir -p d/e; cd d/e; ckptctl note write --task Locks --next 'Edit a:1'");
    let view = said.lines().find(|line| line.starts_with("  cat ")).unwrap();
    assert_says(&t.sh(&format!("cd d/e; {view}")), &["Locks"]);
}

#[test]
fn a_draft_that_is_kept_is_redacted_even_if_it_came_from_the_editor() {
    let t = Sandbox::watched();
    t.sh("echo 'echo Run mysql -pMadeUp4Mysql >$1; exit $STATUS' >../editor");
    for status in [0, 1] {
        t.fails(&format!("STATUS={status} EDITOR='sh ../editor' ckptctl note write"));
    }
    assert_says(&t.sh("cat ../ckpt/drafts/*"), &["mysql -p[redacted]"]);
    assert!(!t.store_has("MadeUp"));
}

#[test]
fn resume_leads_with_work_by_hand_that_came_long_after_the_note() {
    let t = Sandbox::watched();
    t.sh("git checkout -qb old; ckptctl note write --task Locks --next 'Edit a:1'; echo 1 >a; ckptctl event auto");
    assert!(t.sh("ckptctl resume").to_lowercase().starts_with("next action"));
    t.move_clock(3);
    t.sh("git checkout -q main; ckptctl event auto; echo friday >parser.rs; ckptctl event auto");
    let resumed = t.sh("ckptctl resume");
    assert!(resumed.starts_with("The last work was done by hand on main"), "{resumed}");
    assert_says(&resumed, &["It changed parser.rs.", "from earlier work on old", "Locks"]);
}

#[test]
fn an_editors_session_does_not_take_an_agents_task() {
    let t = Sandbox::watched();
    t.claude_prompt("agent", "Fix the locks");
    t.claude_runs("agent", "edit", "echo 1 >a");
    t.claude("agent", "SessionEnd", json!({}));
    let send = |event: &str| {
        let request = json!({"agent": "vim", "session": "vim-1", "pid": std::process::id(), "event": {"type": event}});
        t.post("hooks", request).unwrap()
    };
    send("session-start");
    t.sh("echo 2 >b");
    send("session-end");
    let resumed = t.json("resume");
    assert_eq!(
        (&resumed["note"]["task"], &resumed["note"]["topic"]),
        (&json!(null), &json!("Edits in vim"))
    );
}

#[test]
fn note_write_is_brief_and_recommends_no_setup_that_has_been_run() {
    let t = Sandbox::watched();
    let said = t.sh(
        "ckptctl setup claude --yes >/dev/null; ckptctl note write --task Locks --next 'Edit a:1'",
    );
    assert!(said.lines().count() <= 7 && !said.contains("setup"), "{said}");
}
