//! A caller of the Rust API as it was first released. The test is that this file compiles, so an
//! item that is renamed needs an alias, and a request can never gain or lose a field.

use std::path::{Path, PathBuf};

#[allow(unused_imports)]
use ckpt_api::config::{
    Capture, Config, Notes, Parsed, Retention, Source, Tracker, Triggers, WatcherChoice,
};
#[allow(unused_imports)]
use ckpt_api::{
    BisectEnd, BisectEnded, BisectRange, BisectStart, BisectStep, BranchMove, ChangeStatus,
    CheckReply, CheckRequest, Checkpoint, Code, Commit, ConfigReply, Consent, DaemonInfo, Damage,
    DeleteReply, DeleteRequest, DiffReply, DiffRequest, Dirs, Drift, Error, ErrorReply,
    EventRequest, Evidence, Explained, ExportReply, ExportRequest, Fate, FileChange, FileDiff,
    FileRequest, FollowUp, Gap, GitFacts, Happening, Head, HeadMove, Holder, HookEvent, HookReply,
    HookRequest, IoContext, JournalEntry, JournalReply, Kind, ListQuery, ListReply, LogReply,
    LogRequest, MemoryUpdate, NestedRepo, Note, NoteDraft, NoteFormat, NoteQuery, NoteShown,
    NoteWrite, NoteWritten, NotesReply, OpenDecision, Outcome, Part, PinRequest, Place, Problem,
    ProgressReply, PruneReply, PruneRequest, PurgeReply, PurgeRequest, Reason, RefQuery, RepoRef,
    RepoState, RepoStatus, RestorePlan, RestoreReply, RestoreRequest, Result, ResumeReply,
    RevertFacts, RevertRequest, RunFinish, RunReply, RunStart, Salvaged, SaveRequest, Saved,
    Section, Session, SessionQuery, SessionState, SessionsQuery, SessionsReply, Setting, ShowReply,
    Skipped, Snag, StatusReply, StoredNote, StreamEvent, TestResult, TestRun, Todo, ToolCall,
    ToolStep, UndoRequest, UnwatchReply, UnwatchRequest, Verdict, Version, WatchMode, WatchReply,
    WatchRequest, WhyReply, WirePath, WorkNoteReply, WorkNoteRequest, WorkQuery, WorkReply,
};
use ckpt_api::{config, redact, text};

#[test]
fn the_daemon_can_be_embedded() {
    let mut options = ckptd::Options::default();
    options.watch = vec![PathBuf::new()];
    options.detached = true;
    let _: fn(ckptd::Options) -> Result<()> = ckptd::run;
    let _: fn() -> Result<Salvaged> = ckptd::salvage;
}

#[test]
fn requests_can_be_written_as_struct_literals() {
    let text = String::new;
    let place = || Place { path: Some(text()), path_b64: Some(text()), repo: Some(text()) };
    let path = || WirePath { path: text(), path_b64: Some(text()) };
    let consent = || Consent { dry_run: true, approved: Some(text()) };
    let work = || WorkQuery { session: Some(text()), since: Some(text()), caller: Some(text()) };
    let call = || ToolCall {
        id: Some(text()),
        tool: text(),
        command: Some(text()),
        dir: Some(text()),
        file: Some(text()),
    };
    let outcome = || Outcome {
        exit_code: Some(1_i32),
        failed: true,
        output: Some(text()),
        duration_ms: Some(1_u32),
    };
    let todo = || Todo { id: Some(text()), text: text(), status: Some(text()) };

    let _ = BisectEnd { place: place(), pid: 1_u32 };
    let _ = BisectStart {
        place: place(),
        pid: 1_u32,
        good: Some(text()),
        bad: Some(text()),
        scratch: Some(path()),
    };
    let _ = BisectStep { place: place(), pid: 1_u32, checkpoint: text() };
    let _ = CheckRequest { deep: true, repair: true, drop_lost: Some(consent()) };
    let _ = DeleteRequest { place: place(), refs: vec![text()], dry_run: true };
    let _ = DiffRequest {
        place: place(),
        from: Some(text()),
        to: Some(text()),
        paths: vec![path()],
        stat: true,
        patch: true,
        binary: true,
        conceal_rescued: true,
    };
    let _ = EventRequest {
        place: place(),
        kind: text(),
        message: Some(text()),
        session: Some(text()),
        env: [(text(), text())].into(),
    };
    let _ = ExportRequest { place: place(), reference: text(), to: path() };
    let _ = FileRequest { place: place(), reference: text(), file: path(), staged: true };
    let _ = HookRequest {
        place: place(),
        agent: text(),
        session: Some(text()),
        pid: Some(1_u32),
        likely_pid: Some(1_u32),
        deadline_ms: Some(1_i64),
        context_bytes: Some(1_u32),
        event: HookEvent::SessionStart,
    };
    let _ = LogRequest {
        place: place(),
        file: path(),
        patch: true,
        limit: Some(1_u32),
        cursor: Some(text()),
    };
    let _ = NoteWrite {
        place: place(),
        text: Some(text()),
        fields: [(text(), vec![text()])].into(),
        format: NoteFormat::State,
        session: Some(text()),
        force: true,
    };
    let _ = PinRequest { place: place(), reference: text(), pinned: true };
    let _ = PruneRequest { place: place(), consent: consent() };
    let _ = PurgeRequest { place: place(), consent: consent(), file: path() };
    let _ = RestoreRequest {
        place: place(),
        consent: consent(),
        reference: text(),
        paths: vec![path()],
        to: Some(path()),
        keep_index: true,
        head: true,
        force: true,
    };
    let _ = RevertRequest {
        place: place(),
        consent: consent(),
        reference: Some(text()),
        session: Some(text()),
        paths: vec![path()],
        markers: true,
    };
    let _ = RunFinish {
        place: place(),
        pid: 1_u32,
        checkpoint: text(),
        command: vec![text()],
        exit_code: Some(1_i32),
        verify: true,
        session: Some(text()),
        env: [(text(), text())].into(),
    };
    let _ = RunStart { place: place(), pid: 1_u32, verify: true };
    let _ = SaveRequest {
        place: place(),
        name: Some(text()),
        message: Some(text()),
        tags: vec![text()],
        session: Some(text()),
        rescan: true,
        env: [(text(), text())].into(),
    };
    let _ = UndoRequest { place: place(), consent: consent() };
    let _ = UnwatchRequest { place: place(), forget: true, dry_run: true };
    let _ = WatchRequest { place: place(), force: true };
    let _ = WorkNoteRequest {
        place: place(),
        work: work(),
        filed: vec![FollowUp { ticket: text(), title: text(), url: text() }],
    };
    let _ = ListQuery {
        kind: Some(text()),
        tag: Some(text()),
        session: Some(text()),
        limit: Some(1_u32),
        cursor: Some(text()),
        all_repos: true,
    };
    let _ = NoteQuery {
        reference: Some(text()),
        format: NoteFormat::State,
        session: Some(text()),
        limit: Some(1_u32),
    };
    let _ = RefQuery { reference: text() };
    let _ = SessionQuery { session: text() };
    let _ = SessionsQuery { limit: Some(1_u32) };
    let _ = [
        HookEvent::Prompt { text: text() },
        HookEvent::BeforeTool { call: call() },
        HookEvent::AfterTool { call: call(), outcome: outcome() },
        HookEvent::Todos { todos: vec![todo()] },
        HookEvent::Todo { todo: todo() },
        HookEvent::Compact,
        HookEvent::TurnEnd { reply: Some(text()) },
        HookEvent::Buffers { unsaved: vec![text()] },
        HookEvent::SessionEnd,
        HookEvent::Trigger { kind: text(), message: Some(text()) },
    ];
}

#[test]
fn functions_and_constants_keep_their_signatures() {
    let _: [&str; 5] = [
        ckpt_api::VERSION,
        ckpt_api::VERSION_HEADER,
        ckpt_api::FILED_HEADING,
        config::REPO_FILE,
        redact::MARK,
    ];
    let _: ([Kind; 9], [Kind; 7]) = (Kind::ALL, Kind::EVENTS);
    let _: Error = Error::new(Code::Io, "message", "hint").within("context");
    let _: Error = Error::internal("cause");
    let _: Result<()> = std::io::Result::Ok(()).cannot("read", "path");
    let _: Problem = Problem::new("message", "hint");
    let _: [String; 3] = [text::escape("a"), text::escape_lines(b"a"), text::count(1_u64, "file")];
    let _: Option<&str> = text::nearest("a", ["b"]);

    let _: fn(Reason) -> &'static str = Reason::describe;
    let _: fn(&Config) -> Vec<Setting> = Config::settings;
    let _: fn(&Path) -> Result<Vec<u8>> = config::read_file;
    let _: fn(&Config, &[u8], &Path, Source) -> Result<Parsed> = config::parse;
    let _: fn(ChangeStatus) -> char = ChangeStatus::letter;
    let _: fn() -> Result<Dirs> = Dirs::from_env;
    let _: [fn(&Dirs) -> PathBuf; 7] = [
        Dirs::config_file,
        Dirs::store,
        Dirs::log,
        Dirs::spool,
        Dirs::missed_hook,
        Dirs::lock,
        Dirs::socket,
    ];
    let _: fn() -> u32 = ckpt_api::own_uid;
    let _: fn(u32) -> bool = ckpt_api::is_alive;
    let _: fn() -> Result<PathBuf> = ckpt_api::home_dir;
    let _: fn(&Path) -> Result<()> = ckpt_api::create_private_dir;
    let _: [fn(&Path) -> PathBuf; 2] = [ckpt_api::real_path, ckpt_api::without_dots];
    let _: fn(Fate) -> bool = Fate::keeps;
    let _: fn(Fate) -> &'static str = Fate::describe;
    let _: fn(Kind) -> &'static str = Kind::as_str;
    let _: fn(&str) -> Option<Kind> = Kind::parse;
    let _: fn(&Note) -> &str = Note::title;
    let _: fn(&[u8]) -> WirePath = WirePath::from_bytes;
    let _: fn(&WirePath) -> Result<PathBuf> = WirePath::to_path;
    let _: fn(&Path) -> Place = Place::at;
    let _: fn(&Place) -> Result<Option<PathBuf>> = Place::to_path;
    let _: fn(&Place) -> Result<PathBuf> = Place::absolute_path;
    let _: [fn(&str) -> String; 3] = [redact::redact, text::one_line, text::shell_word];
    let _: [fn(&str, usize) -> String; 3] = [redact::head, redact::outgoing, redact::tail];
    let _: fn(&RestorePlan) -> bool = RestorePlan::is_empty;
    let _: fn(&Consent, &str) -> Result<bool> = Consent::allows;
    let _: fn(&Todo) -> bool = Todo::is_open;
    let _: fn(Evidence, bool) -> TestResult = TestResult::new;
    let _: fn(&[u8]) -> text::Encoding = text::Encoding::of;
    let _: fn(text::Encoding, &str) -> Vec<u8> = text::Encoding::encode;
    let _: fn(&[u8]) -> String = text::decode;
    let _: fn(&[String]) -> String = text::shell_line;
    let _: fn(u64) -> String = text::size;
    let _: fn(&str) -> &str = text::short_commit;
    let _: fn(&str, &str) -> bool = text::is_near;
}
