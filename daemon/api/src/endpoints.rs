//! The daemon's routes, each with its method, path, request type and reply type.
//!
//! A `POST` carries its request as a JSON body, and a `GET` as a query string. A reply is JSON,
//! unless its type is [`RawBytes`] or [`EventStream`]. A failure is always an [`ErrorReply`].

use std::marker::PhantomData;

use crate::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    Get,
    Post,
}

/// A route that takes a `Request` and answers with a `Reply`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Endpoint<Request, Reply> {
    pub method: Method,
    pub path: &'static str,
    types: PhantomData<fn(Request) -> Reply>,
}

/// A query together with the repo that it is about.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct InRepo<Query> {
    #[serde(flatten)]
    pub place: Place,
    #[serde(flatten)]
    pub query: Query,
}

impl<Query> InRepo<Query> {
    pub fn new(place: Place, query: Query) -> Self {
        Self { place, query }
    }
}

/// A query together with the filters that it gained after its release.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Filtered<Query, Filter> {
    #[serde(flatten)]
    pub query: Query,
    #[serde(flatten)]
    pub filter: Filter,
}

impl<Query, Filter: Default> From<Query> for Filtered<Query, Filter> {
    fn from(query: Query) -> Self {
        Self { query, filter: Filter::default() }
    }
}

/// Marks a reply that is a stream of bytes.
#[derive(Debug)]
#[non_exhaustive]
pub struct RawBytes;

/// A request's body that is sent as it is, and may be large.
#[derive(Debug)]
pub struct RawBody(pub Vec<u8>);

/// Marks a reply that is a stream of server-sent events, each a [`StreamEvent`].
#[derive(Debug)]
#[non_exhaustive]
pub struct EventStream;

const fn get<Request, Reply>(path: &'static str) -> Endpoint<Request, Reply> {
    Endpoint { method: Method::Get, path, types: PhantomData }
}

const fn post<Request, Reply>(path: &'static str) -> Endpoint<Request, Reply> {
    Endpoint { method: Method::Post, path, types: PhantomData }
}

// Saving

/// Start watching a repo. Replies after its first checkpoint.
pub const WATCH: Endpoint<WatchRequest, WatchReply> = post("/v1/watch");
/// Stop watching a repo.
pub const UNWATCH: Endpoint<UnwatchRequest, UnwatchReply> = post("/v1/unwatch");
/// Save a manual checkpoint.
pub const SAVE: Endpoint<SaveRequest, Saved> = post("/v1/checkpoints");
/// Fire a trigger by name.
pub const EVENT: Endpoint<EventRequest, Saved> = post("/v1/events");

// Sessions and test runs

/// Report what an agent or editor is doing.
pub const HOOK: Endpoint<HookRequestV2, HookReply> = post("/v1/hooks");
/// Capture the tree that a test run is about to test.
pub const RUN_START: Endpoint<RunStart, Checkpoint> = post("/v1/runs/start");
/// Record a test run's result, and label the tree if it passed.
pub const RUN_FINISH: Endpoint<RunFinish, RunReply> = post("/v1/runs/finish");
/// Report that a person's shell is about to run a command. It starts no watch.
pub const COMMAND_START: Endpoint<CommandStart, CommandReply> = post("/v1/commands/start");
/// Report that the command has ended.
pub const COMMAND_END: Endpoint<CommandEnd, CommandReply> = post("/v1/commands/end");
/// List sessions, most recently active first.
pub const SESSIONS: Endpoint<InRepo<SessionsQuery>, SessionsReply> = get("/v1/sessions");
/// Read one session's journal.
pub const SESSION: Endpoint<InRepo<SessionQuery>, JournalReply> = get("/v1/session");
/// List one session's turns.
pub const TURNS: Endpoint<InRepo<TurnsQuery>, TurnsReply> = get("/v1/turns");

// Notes

/// Write a note, with a checkpoint and a file.
pub const NOTE_WRITE: Endpoint<NoteWrite, NoteWritten> = post("/v1/notes");
/// List notes, newest first.
pub const NOTE_LIST: Endpoint<InRepo<NoteQuery>, NotesReply> = get("/v1/notes");
/// Read one note, in any format.
pub const NOTE_SHOW: Endpoint<InRepo<NoteQuery>, NoteShown> = get("/v1/note");
/// Get a note to fill in.
pub const NOTE_DRAFT: Endpoint<InRepo<NoteQuery>, NoteDraft> = get("/v1/note/draft");
/// Read a note, and what has changed since.
pub const RESUME: Endpoint<InRepo<NoteQuery>, ResumeReply> = get("/v1/resume");
/// Describe what a session or a range of checkpoints did, and what it left unfinished.
pub const WORK: Endpoint<InRepo<WorkQuery>, WorkReply> = get("/v1/work");
/// Add filed tickets to that work's note. If it has no note, one is derived.
pub const WORK_NOTE: Endpoint<WorkNoteRequest, WorkNoteReply> = post("/v1/work/note");

// Reading history

/// List checkpoints, newest first.
pub const LIST: Endpoint<InRepo<Filtered<ListQuery, ListFilter>>, ListReply> =
    get("/v1/checkpoints");
/// List the newest checkpoints, grouped by session and prompt.
pub const TIMELINE: Endpoint<InRepo<TimelineQuery>, TimelineReply> = get("/v1/timeline");
/// Show one checkpoint.
pub const SHOW: Endpoint<InRepo<RefQuery>, ShowReply> = get("/v1/checkpoint");
/// Read one file of a checkpoint.
pub const FILE: Endpoint<FileRequest, RawBytes> = post("/v1/file");
/// List the files that differ.
pub const DIFF: Endpoint<DiffRequestV2, DiffReply> = post("/v1/diff");
/// Get a patch that `git apply` accepts.
pub const PATCH: Endpoint<DiffRequestV2, RawBytes> = post("/v1/patch");
/// List the versions of a file or directory, newest first.
pub const LOG: Endpoint<LogRequestV2, LogReply> = post("/v1/log");
/// List the files that checkpoints hold and that are gone now.
pub const DELETED: Endpoint<DeletedRequest, DeletedReply> = post("/v1/deleted");
/// Find lines in every version of every file. Each line of the reply is a [`SearchEvent`].
pub const SEARCH: Endpoint<SearchRequest, RawBytes> = post("/v1/search");
/// Name the step, the session and the prompt behind each line of a file.
pub const BLAME: Endpoint<BlameRequest, BlameReply> = post("/v1/blame");
/// Fill a directory with what a commit of a checkpoint would hold.
pub const EXPORT: Endpoint<ExportRequest, ExportReply> = post("/v1/export");
/// Follow checkpoints, restores and deletions as they happen.
pub const STREAM: Endpoint<(), EventStream> = get("/v1/stream");

// Changing the work tree

/// Plan or run a restore.
pub const RESTORE: Endpoint<RestoreRequestV2, RestoreReply> = post("/v1/restore");
/// Plan or run the reverse of the last restore.
pub const UNDO: Endpoint<UndoRequest, RestoreReply> = post("/v1/undo");
/// Plan or run a revert of a step, a range, a turn or a session.
pub const REVERT: Endpoint<RevertRequestV2, RestoreReply> = post("/v1/revert");
/// Plan or run a rewind of the files and the conversation to just before a prompt.
pub const REWIND: Endpoint<RewindRequest, RewindReply> = post("/v1/rewind");
/// Plan or run the recovery of what git has lost.
pub const RECOVER: Endpoint<RecoverRequest, RecoverReply> = post("/v1/recover");
/// List the checkpoints to bisect, and keep them from being pruned.
pub const BISECT_START: Endpoint<BisectStart, BisectRange> = post("/v1/bisect/start");
/// Check out one of those checkpoints.
pub const BISECT_STEP: Endpoint<BisectStep, Checkpoint> = post("/v1/bisect/step");
/// End a bisect, and put the work tree back if it was used.
pub const BISECT_END: Endpoint<BisectEnd, BisectEnded> = post("/v1/bisect/end");

// Maintenance

/// Pin or unpin a checkpoint.
pub const PIN: Endpoint<PinRequest, Checkpoint> = post("/v1/pin");
/// Delete checkpoints.
pub const DELETE: Endpoint<DeleteRequest, DeleteReply> = post("/v1/delete");
/// Plan or run a prune.
pub const PRUNE: Endpoint<PruneRequest, PruneReply> = post("/v1/prune");
/// Plan or run the erasure of a path from every checkpoint.
pub const PURGE: Endpoint<PurgeRequest, PurgeReply> = post("/v1/purge");
/// Plan or run the erasure of a text from journals, descriptions, notes and the log, in every repo.
pub const PURGE_TEXT: Endpoint<PurgeTextRequest, PurgeTextReply> = post("/v1/purge/text");
/// Verify the store, and repair it if asked to.
pub const CHECK: Endpoint<CheckRequest, CheckReply> = post("/v1/check");

// The mirror

/// Read or set the mark that says where in the mirror this store writes.
pub const MIRROR_MARK: Endpoint<mirror::MarkRequest, mirror::MarkReply> = post("/v1/mirror/mark");
/// Describe a repo as the mirror knows it.
pub const MIRROR_PROJECT: Endpoint<Place, mirror::Project> = get("/v1/mirror/project");
/// List all that the mirror should hold, as [frames](mirror::Frame).
pub const MIRROR_INVENTORY: Endpoint<mirror::InventoryRequest, RawBytes> =
    post("/v1/mirror/inventory");
/// Read objects, as frames. A long reply ends early, and the rest must be asked for again.
pub const MIRROR_READ: Endpoint<mirror::ObjectsRequest, RawBytes> = post("/v1/mirror/objects/read");
/// Store objects, given as frames, for an import.
pub const MIRROR_WRITE: Endpoint<RawBody, mirror::Stored> = post("/v1/mirror/objects/write");
/// Take a step of an import.
pub const MIRROR_IMPORT: Endpoint<mirror::ImportRequest, mirror::ImportReply> =
    post("/v1/mirror/import");
/// Make an empty directory a watched repo of its own, for a clone.
pub const MIRROR_NEW_REPO: Endpoint<mirror::NewRepoRequest, RepoRef> = post("/v1/mirror/repos");

// Status

/// Report on the store and the repos.
pub const STATUS: Endpoint<Place, StatusReply> = get("/v1/status");
/// Report what takes the store's space.
pub const DISK: Endpoint<Place, DiskReply> = get("/v1/disk");
/// Report the progress of a repo's current job.
pub const PROGRESS: Endpoint<Place, ProgressReply> = get("/v1/progress");
/// Say whether a path is protected.
pub const WHY: Endpoint<Place, WhyReply> = get("/v1/why");
/// List the settings in force.
pub const CONFIG: Endpoint<Place, ConfigReply> = get("/v1/config");
/// Report on the daemon.
pub const DAEMON_INFO: Endpoint<(), DaemonInfo> = get("/v1/daemon");
/// Stop the daemon.
pub const DAEMON_STOP: Endpoint<(), DaemonInfo> = post("/v1/daemon/stop");
