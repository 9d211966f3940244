//! The routes. Each is declared once, for both the router and the OpenAPI description.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderValue, Method, Uri};
use axum::response::Response;
use axum::routing::get;
use ckpt_api::endpoints::{self, Endpoint, Filtered, InRepo, RawBody, RawBytes};
use ckpt_api::mirror::*;
use ckpt_api::*;
use utoipa::openapi::{ComponentsBuilder, InfoBuilder, OpenApiBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{openapi, reply, request, stream};
use crate::commits::recover;
use crate::error::Error;
use crate::gaps::requests as gaps;
use crate::history::{blame, deleted, diff, export, list, log, read, search, timeline};
use crate::maintenance::{purge, purge_text, requests as history};
use crate::mirror::{pull, push};
use crate::notes::requests as notes;
use crate::repos::{Daemon, save};
use crate::restore::{requests as restore, revert, rewind};
use crate::sessions::requests as sessions;
use crate::terminals::requests as terminals;
use crate::test_runs::requests as test_runs;
use crate::{bisect, disk_usage, status};

/// `method ENDPOINT name(query...) [body] -> Reply = handler`
///
/// The path comes from the constant in `ckpt_api::endpoints`, which the client uses too. utoipa needs
/// the method and the types spelled out, so the compiler checks them against that constant.
///
/// The daemon does not stop during a request to a route that is marked `, delays_stop`.
macro_rules! api {
    ($(
        #[doc = $doc:literal]
        $method:ident $endpoint:ident $name:ident($($query:ident: $Query:ident),*) $([$body:ident: $Body:ident])?
            -> $Reply:ident = $handler:path $(, $mark:ident)?;
    )*) => {
        $(api!(@handler $doc, $method $endpoint $name($($query: $Query),*) $([$body: $Body])? -> $Reply = $handler $(, $mark)?);)*
        $(const _: () = {
            let endpoint: Endpoint<api!(@request $($Query)* $($Body)?), $Reply> = endpoints::$endpoint;
            assert!(matches!(endpoint.method, api!(@$method)));
        };)*

        fn described() -> OpenApiRouter<Arc<Daemon>> {
            let info = InfoBuilder::new().title("ckptd").version(VERSION).description(Some("HTTP/1.1 on a Unix socket."));
            // No route names this type, since it is a part of a streamed reply.
            let components = ComponentsBuilder::new().schema_from::<SearchEvent>().schema_from::<SearchMatch>().schema_from::<SearchEnd>();
            OpenApiRouter::with_openapi(OpenApiBuilder::new().info(info).components(Some(components.build())).build())$(.routes(routes!($name)))*
        }
    };
    (@handler $doc:literal, $method:ident $endpoint:ident $name:ident() [$body:ident: $Body:ident] -> RawBytes = $handler:path) => {
        #[doc = $doc]
        #[utoipa::path($method, path = endpoints::$endpoint.path, request_body = $Body, responses(
            (status = 200, description = "The bytes", content_type = "application/octet-stream"),
            (status = "default", description = "Failed", body = ErrorReply),
        ))]
        async fn $name(State(daemon): State<Arc<Daemon>>, uri: Uri, $body: Body) -> Result<Response, Error> {
            request::check_query(&uri, &[])?;
            let $body: $Body = request::json($body).await?;
            reply::run_streaming(move |sink| $handler(&daemon, $body, sink)).await
        }
    };
    (@handler $doc:literal, $method:ident $endpoint:ident $name:ident() [$body:ident: RawBody] -> $Reply:ident = $handler:path) => {
        #[doc = $doc]
        #[utoipa::path($method, path = endpoints::$endpoint.path, request_body(content_type = "application/octet-stream"), responses(
            (status = 200, description = "Done", body = $Reply),
            (status = "default", description = "Failed", body = ErrorReply),
        ))]
        async fn $name(State(daemon): State<Arc<Daemon>>, uri: Uri, $body: Body) -> Result<Response, Error> {
            request::check_query(&uri, &[])?;
            let $body = request::raw($body).await?;
            reply::run::<$Reply>(move || $handler(&daemon, $body)).await
        }
    };
    (@handler $doc:literal, $method:ident $endpoint:ident $name:ident($($query:ident: $Query:ident),*)
        $([$body:ident: $Body:ident])? -> $Reply:ident = $handler:path $(, $mark:ident)?) => {
        #[doc = $doc]
        #[utoipa::path($method, path = endpoints::$endpoint.path, params($($Query),*), $(request_body = $Body,)? responses(
            (status = 200, description = "Done", body = $Reply),
            (status = "default", description = "Failed", body = ErrorReply),
        ))]
        async fn $name(State(daemon): State<Arc<Daemon>>, uri: Uri, raw_body: Body) -> Result<Response, Error> {
            request::check_query(&uri, &[$(request::keys_of::<$Query>()),*])?;
            $(let $query: $Query = request::query(&uri)?;)*
            api!(@read raw_body $($body: $Body)?);
            reply::run::<$Reply>(move || {
                $(let _delay = api!(@$mark daemon);)?
                $handler(&daemon, $($query,)* $($body)?)
            })
            .await
        }
    };
    // It has all the records of a repo.
    (@read $raw:ident $body:ident: ImportRequest) => { let $body: ImportRequest = request::large_json($raw).await?; };
    (@read $raw:ident $body:ident: $Body:ident) => { let $body: $Body = request::json($raw).await?; };
    (@read $raw:ident) => { request::no_body($raw).await?; };
    (@request) => { () };
    (@request $Request:ident) => { $Request };
    (@request Place $Query:ident) => { InRepo<$Query> };
    (@request Place $Query:ident $Filter:ident) => { InRepo<Filtered<$Query, $Filter>> };
    (@get) => { endpoints::Method::Get };
    (@post) => { endpoints::Method::Post };
    (@delays_stop $daemon:ident) => { $daemon.stop.delay()? };
}

api! {
    /// Start watching a repo. Replies after its first checkpoint.
    post WATCH watch() [body: WatchRequest] -> WatchReply = save::watch;
    /// Stop watching a repo.
    post UNWATCH unwatch() [body: UnwatchRequest] -> UnwatchReply = history::unwatch;
    /// Save a manual checkpoint.
    post SAVE save() [body: SaveRequest] -> Saved = save::save;
    /// Fire a trigger by name.
    post EVENT event() [body: EventRequest] -> Saved = save::event;
    /// Report what an agent or editor is doing.
    post HOOK hook() [body: HookRequestV2] -> HookReply = sessions::hook;
    /// Capture the tree that a test run is about to test.
    post RUN_START run_start() [body: RunStart] -> Checkpoint = test_runs::start;
    /// Record a test run's result, and label the tree if it passed.
    post RUN_FINISH run_finish() [body: RunFinish] -> RunReply = test_runs::finish;
    /// Report that a person's shell is about to run a command. It starts no watch.
    post COMMAND_START command_start() [body: CommandStart] -> CommandReply = terminals::start;
    /// Report that the command has ended.
    post COMMAND_END command_end() [body: CommandEnd] -> CommandReply = terminals::end;
    /// List sessions, most recently active first.
    get SESSIONS sessions(place: Place, query: SessionsQuery) -> SessionsReply = sessions::list;
    /// Read one session's journal.
    get SESSION session(place: Place, query: SessionQuery) -> JournalReply = sessions::journal;
    /// List one session's turns.
    get TURNS turns(place: Place, query: TurnsQuery) -> TurnsReply = sessions::turns;
    /// Write a note, with a checkpoint and a file.
    post NOTE_WRITE note_write() [body: NoteWrite] -> NoteWritten = notes::write;
    /// List notes, newest first.
    get NOTE_LIST note_list(place: Place, query: NoteQuery) -> NotesReply = notes::list;
    /// Read one note, in any format.
    get NOTE_SHOW note_show(place: Place, query: NoteQuery) -> NoteShown = notes::show;
    /// Get a note to fill in.
    get NOTE_DRAFT note_draft(place: Place, query: NoteQuery) -> NoteDraft = notes::draft;
    /// Read a note, and what has changed since.
    get RESUME resume(place: Place, query: NoteQuery) -> ResumeReply = notes::resume;
    /// Describe what a session or a range of work did, and the gaps that it left.
    get WORK work(place: Place, query: WorkQuery) -> WorkReply = gaps::describe;
    /// List filed tickets in that work's note. Where it has none, one is derived.
    post WORK_NOTE work_note() [body: WorkNoteRequest] -> WorkNoteReply = gaps::note;
    /// List checkpoints, newest first.
    get LIST list(place: Place, query: ListQuery, filter: ListFilter) -> ListReply = list::list;
    /// List the newest checkpoints, grouped by session and prompt.
    get TIMELINE timeline(place: Place, query: TimelineQuery) -> TimelineReply = timeline::timeline;
    /// Show one checkpoint.
    get SHOW show(place: Place, query: RefQuery) -> ShowReply = read::show;
    /// Read one file of a checkpoint.
    post FILE file() [body: FileRequest] -> RawBytes = read::file;
    /// List the files that differ.
    post DIFF diff() [body: DiffRequestV2] -> DiffReply = diff::diff;
    /// Write a patch that `git apply` takes.
    post PATCH patch() [body: DiffRequestV2] -> RawBytes = diff::patch;
    /// Plan or run a restore.
    post RESTORE restore() [body: RestoreRequestV2] -> RestoreReply = restore::restore, delays_stop;
    /// Plan or run the reverse of the last restore.
    post UNDO undo() [body: UndoRequest] -> RestoreReply = restore::undo, delays_stop;
    /// Plan or run the taking back of a step, a range, a turn or a session.
    post REVERT revert() [body: RevertRequestV2] -> RestoreReply = revert::revert, delays_stop;
    /// Plan or run a rewind of the files and the conversation to just before a prompt.
    post REWIND rewind() [body: RewindRequest] -> RewindReply = rewind::rewind, delays_stop;
    /// Plan or run the recovery of what git has lost.
    post RECOVER recover() [body: RecoverRequest] -> RecoverReply = recover::recover, delays_stop;
    /// List the versions of a file or directory, newest first.
    post LOG log() [body: LogRequestV2] -> LogReply = log::log;
    /// List the files that checkpoints hold and that are gone now.
    post DELETED deleted() [body: DeletedRequest] -> DeletedReply = deleted::deleted;
    /// Find lines in every version of every file. Each line of the reply is a `SearchEvent`, as JSON.
    post SEARCH search() [body: SearchRequest] -> RawBytes = search::search;
    /// Name the step, the session and the prompt behind each line of a file.
    post BLAME blame() [body: BlameRequest] -> BlameReply = blame::blame;
    /// List the states to bisect, and keep them from being pruned.
    post BISECT_START bisect_start() [body: BisectStart] -> BisectRange = bisect::start;
    /// Put one of those states in place.
    post BISECT_STEP bisect_step() [body: BisectStep] -> Checkpoint = bisect::step, delays_stop;
    /// End a bisect, and put the work tree back if it was used.
    post BISECT_END bisect_end() [body: BisectEnd] -> BisectEnded = bisect::end, delays_stop;
    /// Fill a directory with what a commit of a checkpoint would hold.
    post EXPORT export() [body: ExportRequest] -> ExportReply = export::export, delays_stop;
    /// Plan or run the erasing of a path from every checkpoint.
    post PURGE purge() [body: PurgeRequest] -> PurgeReply = purge::purge, delays_stop;
    /// Plan or run the erasing of a text from all that is recorded beside the files, in every repo.
    post PURGE_TEXT purge_text() [body: PurgeTextRequest] -> PurgeTextReply = purge_text::purge_text, delays_stop;
    /// Pin or unpin a checkpoint.
    post PIN pin() [body: PinRequest] -> Checkpoint = history::pin;
    /// Delete checkpoints.
    post DELETE delete() [body: DeleteRequest] -> DeleteReply = history::delete;
    /// Plan or run a prune.
    post PRUNE prune() [body: PruneRequest] -> PruneReply = history::prune;
    /// Verify the store, and repair it.
    post CHECK check() [body: CheckRequest] -> CheckReply = crate::maintenance::check::check;
    /// Read or set the mark that says where in the mirror this store writes.
    post MIRROR_MARK mirror_mark() [body: MarkRequest] -> MarkReply = push::mark;
    /// Describe a repo as the mirror knows it.
    get MIRROR_PROJECT mirror_project(place: Place) -> Project = push::project;
    /// Save what has not settled, and list all that the mirror should hold, as frames.
    post MIRROR_INVENTORY mirror_inventory() [body: InventoryRequest] -> RawBytes = push::inventory;
    /// Read objects, as frames. A long reply ends early.
    post MIRROR_READ mirror_read() [body: ObjectsRequest] -> RawBytes = push::read_objects;
    /// Store objects, given as frames, for an import.
    post MIRROR_WRITE mirror_write() [body: RawBody] -> Stored = pull::write_objects;
    /// Take a step of an import of another machine's history.
    post MIRROR_IMPORT mirror_import() [body: ImportRequest] -> ImportReply = pull::import;
    /// Make an empty directory a watched repo of its own, for a clone.
    post MIRROR_NEW_REPO mirror_new_repo() [body: NewRepoRequest] -> RepoRef = pull::new_repo;
    /// Report on the store and the repos.
    get STATUS status(place: Place) -> StatusReply = status::status;
    /// Report what takes the store's space.
    get DISK disk(place: Place) -> DiskReply = disk_usage::disk;
    /// Report how far a repo's current job has come.
    get PROGRESS progress(place: Place) -> ProgressReply = status::progress;
    /// Say whether a path is protected.
    get WHY why(place: Place) -> WhyReply = status::why;
    /// List the settings in force.
    get CONFIG config(place: Place) -> ConfigReply = status::config;
    /// Report on the daemon.
    get DAEMON_INFO daemon_info() -> DaemonInfo = status::info;
    /// Stop the daemon.
    post DAEMON_STOP daemon_stop() -> DaemonInfo = status::stop;
}

pub fn router(daemon: Arc<Daemon>) -> Router {
    let (router, description) = described().routes(routes!(stream::stream)).split_for_parts();
    let description = Arc::new(description);
    let describe = async move |uri: Uri, body: Body| {
        request::check_query(&uri, &[])?;
        request::no_body(body).await?;
        let description = serde_json::to_value(&*description).map_err(Error::internal)?;
        Ok::<_, Error>(axum::Json(openapi::with_released_names(description)))
    };
    let unknown = async |method: Method, uri: Uri| {
        let message = format!("ckptd {VERSION} has no route {method} {}", uri.path());
        Error::new(Code::NoSuchRoute, message, request::SEE_OPENAPI)
    };
    router
        .route("/v1/openapi.json", get(describe))
        .fallback(unknown)
        .method_not_allowed_fallback(unknown)
        .layer(axum::middleware::map_response(async |mut response: Response| {
            response.headers_mut().insert(VERSION_HEADER, HeaderValue::from_static(VERSION));
            response
        }))
        .with_state(daemon)
}
