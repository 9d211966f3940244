//! `rewind`, and the transcripts that it forks. `scripts/integration` resumes forks in real agents.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::hooks::bash_call;
use crate::sandbox::{Sandbox, assert_says, strings};

pub const SESSION: &str = "acb439ad-d3d9-4f2a-b6f8-21bddc43d095";

impl Sandbox {
    pub fn transcript(&self, session: &str) -> PathBuf {
        self.top.join(format!("projects/-repo/{session}.jsonl"))
    }

    /// One whole turn of Claude Code, which runs `script`. Returns what the prompt's hook printed.
    pub fn turn(&self, session: &str, prompt: &str, script: &str) -> String {
        let file = self.transcript(session);
        let say = |kind: &str, text: &str| {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            let mut file = fs::File::options().create(true).append(true).open(&file).unwrap();
            let line = json!({"type": kind, "sessionId": session, "cwd": self.repo, "text": text});
            writeln!(file, "{line}").unwrap();
        };
        let told = self.claude(
            session,
            "UserPromptSubmit",
            json!({"prompt": prompt, "transcript_path": file}),
        );
        say("user", prompt);
        self.claude_runs(session, script, script);
        say("assistant", &format!("did {prompt}"));
        self.claude(
            session,
            "Stop",
            json!({"last_assistant_message": format!("did {prompt}"), "transcript_path": file}),
        );
        told
    }

    fn fork(&self, reply: &Value) -> String {
        fs::read_to_string(self.transcript(reply["resume"]["session"].as_str().unwrap())).unwrap()
    }
}

fn three_turns() -> Sandbox {
    let t = Sandbox::watched();
    t.sh("seq 20 >n");
    t.turn(SESSION, "first", "sed -i s/^1$/one/ n");
    t.turn(SESSION, "second", "sed -i s/^10$/ten/ n; echo 2 >made");
    t.turn(SESSION, "third", "sed -i s/^ten$/TEN/ n; rm b");
    t
}

#[test]
fn code_and_conversation_go_back_and_a_persons_edit_stays() {
    let t = three_turns();
    t.sh("sed -i s/^20$/mine/ n");
    let (files, original) = (t.files(), fs::read(t.transcript(SESSION)).unwrap());
    assert_says(&t.fails("ckptctl rewind --turn 2"), &["consent"]);
    let plan = t.sh("ckptctl rewind --turn 2 --dry-run");
    assert_says(&plan, &["before turn 2 of claude acb439ad", "2  second", "3  third", "is forked"]);
    assert_eq!(t.sh("ls ../projects/-repo").lines().count(), 1);

    let reply = t.json("rewind --turn 2 --yes");
    assert_eq!(t.sh("echo $(sed -n '1p;10p;20p' n) $(ls)"), "one 10 mine a b n\n");
    let id = reply["resume"]["session"].as_str().unwrap();
    assert_eq!(reply["resume"]["command"], format!("claude --resume {id}"));
    let fork = t.fork(&reply);
    assert_says(&fork, &["did first", id]);
    assert!(!fork.contains("second") && !fork.contains(SESSION), "{fork}");
    assert_eq!(fs::read(t.transcript(SESSION)).unwrap(), original);

    assert_says(&t.sh("undo"), &["reverting turns 2 to 3 of session acb439ad"]);
    assert_eq!(t.files(), files);
}

#[test]
fn it_can_go_further_back_after_a_rewind_and_after_an_undo() {
    let t = three_turns();
    t.sh("ckptctl rewind --turn 2 -y; undo; ckptctl rewind -y");
    assert_eq!(t.sh("echo $(sed -n 10p n) $(ls)"), "ten a b made n\n");
    assert_says(
        &t.sh("ckptctl rewind -y; ckptctl list"),
        &["--turn 2 goes further back", "(taken back): third"],
    );
    t.sh("ckptctl rewind --turn 2 -y");
    let said = t.sh("ckptctl rewind --turn 1 -y");
    assert_says(&said, &["start a new session"]);
    assert_eq!(t.sh("echo $(sed -n '1p;10p' n) $(ls)"), "1 10 a b n\n");
}

#[test]
fn either_half_can_be_asked_for_alone() {
    let t = three_turns();
    let files = t.files();
    assert_says(&t.fork(&t.json("rewind --conversation-only")), &["did second"]);
    assert_eq!(t.files(), files);
    assert_eq!(t.json("rewind --code-only --yes")["resume"], Value::Null);
    assert!(t.has("b"));
}

#[test]
fn a_conflict_or_an_unknown_turn_changes_nothing() {
    let t = three_turns();
    t.sh("sed -i s/TEN/mine/ n");
    let files = t.files();
    assert_says(&t.fails("ckptctl rewind --yes"), &["nothing was changed", "--markers"]);
    assert_says(&t.fails("ckptctl rewind --turn 4 --yes"), &["has no turn 4: it has 3 turns"]);
    assert_says(&t.fails("ckptctl rewind --turn 0 --yes"), &["has no turn 0"]);
    assert_says(&t.fails("ckptctl rewind --turn first --yes"), &["`first` is not a turn"]);
    assert_eq!((t.files(), t.sh("ls ../projects/-repo").lines().count()), (files, 1));
    assert_says(&Sandbox::watched().fails("ckptctl rewind --yes"), &["no agent's prompt", "setup"]);
}

#[test]
fn the_copy_outlasts_the_agents_file_and_a_kill() {
    let t = three_turns();
    // A dry run waits for the copies, as any fork does.
    t.sh("ckptctl rewind --dry-run; rm -r ../projects");
    t.end_daemon(t.pid(), Signal::KILL);
    assert_says(&t.fork(&t.json("rewind --yes")), &["did first", "did second"]);
}

#[test]
fn only_each_tail_is_stored_unless_the_agent_rewrites_its_file() {
    let t = three_turns();
    t.sh("ckptctl rewind --dry-run");
    let stored = || t.sql("SELECT CAST(sum(length) AS TEXT) FROM transcript_pieces").concat();
    assert_eq!(stored(), t.transcript(SESSION).metadata().unwrap().len().to_string());

    let summary =
        json!({"type": "assistant", "sessionId": SESSION, "text": "summary ".repeat(200)});
    fs::write(t.transcript(SESSION), format!("{summary}\n")).unwrap();
    t.turn(SESSION, "fourth", "echo 4 >a");
    assert!(!t.fork(&t.json("rewind --conversation-only")).contains("first"));
    assert_says(&t.fork(&t.json("rewind --turn 3 --conversation-only")), &["did second"]);
}

#[test]
fn without_a_transcript_the_code_goes_back_and_it_says_why() {
    let rewinds = |t: &Sandbox, why: &str| {
        assert_says(&t.fails("ckptctl rewind --conversation-only"), &[why]);
        assert_says(&t.sh("ckptctl rewind --yes"), &["The conversation is not rewound", why]);
        assert_eq!(t.read("a"), "1");
    };
    let t = Sandbox::watched_with("sessions.transcripts = false");
    t.turn(SESSION, "first", "echo 1 >a");
    t.turn(SESSION, "second", "echo 2 >a");
    rewinds(&t, "`sessions.transcripts` is off");
    assert_eq!(t.sql("SELECT session FROM transcript_pieces"), [""; 0]);

    let t = Sandbox::watched();
    t.turn(SESSION, "first", "echo 1 >a");
    fs::write(t.transcript(SESSION), "not\njson\n").unwrap();
    t.turn(SESSION, "second", "echo 2 >a");
    rewinds(&t, "not in a format that ckpt knows");

    let call = json!({"tool": "shell", "command": "edit"});
    let send = |event| {
        t.post("hooks", json!({"agent": "cursor", "session": "c", "event": event})).unwrap()
    };
    send(json!({"type": "prompt", "text": "third"}));
    send(json!({"type": "before-tool", "call": call}));
    t.sh("echo 3 >a");
    send(json!({"type": "after-tool", "call": call}));
    rewinds(&t, "this session is cursor's");
}

#[test]
fn a_purge_reaches_transcripts() {
    let t = Sandbox::watched();
    t.turn(SESSION, "log in with swordfish-\"42\"", "echo 1 >a");
    t.turn(SESSION, "second", "echo 2 >b");
    let purged = t.json("purge --text 'swordfish-\"42\"' --yes");
    assert!(strings(&purged["erased"], "kind").contains(&"transcript".into()));
    assert_eq!(purged["files_on_disk"][0]["path"], json!(t.transcript(SESSION)));
    t.turn(SESSION, "third", "echo 3 >b");
    let fork = t.fork(&t.json("rewind --conversation-only"));
    assert!(fork.contains("log in with") && !fork.contains("swordfish"), "{fork}");
    assert!(fork.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));

    assert_says(&t.sh("ckptctl purge a --yes"), &["transcripts"]);
    t.turn(SESSION, "fourth", "echo 4 >b");
    assert_says(&t.sh("ckptctl rewind --yes"), &["has been purged"]);
    assert_eq!(t.read("b"), "3");
}

#[test]
fn a_live_session_is_told_once_at_its_next_prompt() {
    let t = three_turns();
    t.sh("ckptctl rewind --code-only --yes; ckptctl daemon restart");
    let told: Value = serde_json::from_str(&t.turn(SESSION, "fourth", "true")).unwrap();
    assert_eq!(told["hookSpecificOutput"]["hookEventName"], "UserPromptSubmit");
    let context = told["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
    assert_says(context, &["reverted turn 3", "2 files: b, n"]);
    assert_eq!(t.turn(SESSION, "fifth", "true"), "");
}

#[test]
fn a_derived_note_leaves_out_what_was_taken_back() {
    let t = three_turns();
    t.claude(SESSION, "SessionEnd", json!({}));
    let note = || t.sh("ckptctl note show");
    t.sh("ckptctl rewind --turn 2 --yes");
    assert_says(&note(), &["did first"]);
    assert!(["second", "third", "made"].iter().all(|gone| !note().contains(gone)), "{}", note());
    t.sh("undo");
    assert_says(&note(), &["did third", "made"]);
    t.sh("ckptctl revert --session acb4 --yes");
    assert_says(&note(), &["have been taken back"]);
}

#[test]
fn a_call_that_is_still_running_is_named_and_left() {
    let t = three_turns();
    t.claude_prompt(SESSION, "fourth");
    t.claude(SESSION, "PreToolUse", bash_call("slow"));
    t.sh("echo half >half");
    assert_says(&t.sh("ckptctl rewind --yes"), &["perhaps", "half: it changed during a tool call"]);
    assert!(t.has("half"));
}

#[test]
fn a_worktree_gets_the_files_and_the_fork_and_this_tree_stays() {
    let t = three_turns();
    let files = t.files();
    let reply = t.json("rewind --turn 2 --worktree ../other");
    assert_eq!(t.files(), files);
    assert_eq!(t.sh("cd ../other; echo $(sed -n '1p;10p' n) $(git status -s)"), "one 10 ?? n\n");
    let other = t.top.join("other").display().to_string();
    let id = reply["resume"]["session"].as_str().unwrap();
    assert_eq!(reply["resume"]["command"], format!("cd {other} && claude --resume {id}"));
    assert_says(&t.sh(&format!("cat ../projects/*-other/{id}.jsonl")), &[&format!("\"{other}\"")]);
}

#[test]
fn a_turn_that_goes_on_after_a_rewind_can_be_rewound_again() {
    let t = Sandbox::watched();
    t.claude_prompt(SESSION, "first");
    t.claude_runs(SESSION, "edit", "echo 1 >a");
    t.claude_runs(SESSION, "edit", "echo 2 >a");
    assert_says(&t.sh("ckptctl rewind --yes"), &["has not finished its turn"]);
    t.claude_runs(SESSION, "edit", "echo late >late; echo 3 >b");
    assert_eq!(t.json("sessions acb4")["turns_taken_back"], json!([]));
    t.sh("ckptctl rewind --yes");
    assert_eq!(t.sh("echo $(cat a b) $(ls)"), "a b a b\n");
}

#[test]
fn work_that_git_has_brought_back_is_rewound_again() {
    let t = Sandbox::watched();
    t.turn(SESSION, "first", "echo 1 >first");
    t.turn(SESSION, "second", "echo bad >a; git commit -qam bad");
    assert_says(&t.sh("ckptctl rewind --yes"), &["git was on main at", "--head"]);
    t.sh("git checkout -q .; ckptctl rewind --turn 1 --yes");
    assert_eq!(t.sh("echo $(cat a) $(ls)"), "a a b\n");
}

#[test]
fn a_forks_work_goes_back_with_the_turns_that_it_went_on_from() {
    let t = three_turns();
    t.claude(SESSION, "SessionEnd", json!({}));
    let fork = t.json("rewind --yes")["resume"]["session"].as_str().unwrap().to_owned();
    assert_eq!(t.claude(&fork, "SessionStart", json!({"source": "resume"})), "", "it gets no note");
    t.turn(&fork, "again", "sed -i s/^ten$/X/ n; touch again");
    assert_says(
        &t.sh("ckptctl rewind --session acb4 --turn 2 --yes"),
        &["went on from these turns"],
    );
    assert_eq!(t.sh("echo $(sed -n '1p;10p' n) $(ls)"), "one 10 a b n\n");
}

#[test]
fn a_kill_during_a_tool_call_leaves_its_changes_in_doubt() {
    let t = Sandbox::watched();
    t.claude_prompt(SESSION, "first");
    t.claude(SESSION, "PreToolUse", bash_call("edit"));
    t.end_daemon(t.pid(), Signal::KILL);
    t.sh("echo 2 >made; ckptctl show latest");
    t.claude(SESSION, "PostToolUse", bash_call("edit"));
    let said = t.sh("ckptctl log made; ckptctl rewind --dry-run");
    assert_says(
        &said,
        &["perhaps by claude", "made: the start of the tool call", "revert ID -- PATH"],
    );
}
