//! The routes. Each is declared once, for both the router and the OpenAPI description.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderValue, Method, Uri};
use axum::response::Response;
use axum::routing::get;
use ckpt_api::*;
use utoipa::openapi::{InfoBuilder, OpenApiBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::reply::{self, Failure};
use super::{request, stream};
use crate::gaps::requests as work;
use crate::history::{diff, export, log, read};
use crate::maintenance::{purge, purge_text, requests as history};
use crate::notes::requests as notes;
use crate::repos::{Daemon, save};
use crate::restore::{requests as restore, revert};
use crate::sessions::requests as sessions;
use crate::test_runs::requests as test_runs;
use crate::{bisect, status};

/// `METHOD path name(query...) [body] -> reply = the function that does the work`
///
/// A stop waits for a route that is marked `, delays_stop`.
macro_rules! api {
    ($(
        #[doc = $doc:literal]
        $method:ident $path:literal $name:ident($($query:ident: $Query:ident),*) $([$body:ident: $Body:ident])?
            -> $Reply:tt = $work:path $(, $mark:ident)?;
    )*) => {
        $(api!(@handler $doc, $method $path $name($($query: $Query),*) $([$body: $Body])? -> $Reply = $work $(, $mark)?);)*

        fn described() -> OpenApiRouter<Arc<Daemon>> {
            let info = InfoBuilder::new().title("ckptd").version(VERSION).description(Some("HTTP/1.1 on a Unix socket."));
            OpenApiRouter::with_openapi(OpenApiBuilder::new().info(info).build())$(.routes(routes!($name)))*
        }
    };
    (@handler $doc:literal, $method:ident $path:literal $name:ident() [$body:ident: $Body:ident] -> bytes = $work:path) => {
        #[doc = $doc]
        #[utoipa::path($method, path = $path, request_body = $Body, responses(
            (status = 200, description = "The bytes", content_type = "application/octet-stream"),
            (status = "default", description = "Failed", body = ErrorReply),
        ))]
        async fn $name(State(daemon): State<Arc<Daemon>>, uri: Uri, $body: Body) -> Result<Response, Failure> {
            request::check_query(&uri, &[])?;
            let $body: $Body = request::json($body).await?;
            reply::run_streaming(move |sink| $work(&daemon, $body, sink)).await
        }
    };
    (@handler $doc:literal, $method:ident $path:literal $name:ident($($query:ident: $Query:ident),*)
        $([$body:ident: $Body:ident])? -> $Reply:ident = $work:path $(, $mark:ident)?) => {
        #[doc = $doc]
        #[utoipa::path($method, path = $path, params($($Query),*), $(request_body = $Body,)? responses(
            (status = 200, description = "Done", body = $Reply),
            (status = "default", description = "Failed", body = ErrorReply),
        ))]
        async fn $name(State(daemon): State<Arc<Daemon>>, uri: Uri, raw_body: Body) -> Result<Response, Failure> {
            request::check_query(&uri, &[$(request::keys_of::<$Query>()),*])?;
            $(let $query: $Query = request::query(&uri)?;)*
            api!(@read raw_body $($body: $Body)?);
            reply::run::<$Reply>(move || {
                $(let _delay = api!(@$mark daemon);)?
                $work(&daemon, $($query,)* $($body)?)
            })
            .await
        }
    };
    (@read $raw:ident $body:ident: $Body:ident) => { let $body: $Body = request::json($raw).await?; };
    (@read $raw:ident) => { request::no_body($raw).await?; };
    (@delays_stop $daemon:ident) => { $daemon.stop.delay()? };
}

api! {
    /// Start watching a repo. Replies after its first checkpoint.
    post "/v1/watch" watch() [body: WatchRequest] -> WatchReply = save::watch;
    /// Stop watching a repo.
    post "/v1/unwatch" unwatch() [body: UnwatchRequest] -> UnwatchReply = history::unwatch;
    /// Save a manual checkpoint.
    post "/v1/checkpoints" save() [body: SaveRequest] -> Saved = save::save;
    /// Fire a trigger by name.
    post "/v1/events" event() [body: EventRequest] -> Saved = save::event;
    /// Report what an agent or editor is doing.
    post "/v1/hooks" hook() [body: HookRequest] -> HookReply = sessions::hook;
    /// Capture the tree that a test run is about to test.
    post "/v1/runs/start" run_start() [body: RunStart] -> Checkpoint = test_runs::start;
    /// Record a test run's result, and label the tree if it passed.
    post "/v1/runs/finish" run_finish() [body: RunFinish] -> RunReply = test_runs::finish;
    /// List sessions, most recently active first.
    get "/v1/sessions" sessions(place: Place, query: SessionsQuery) -> SessionsReply = sessions::list;
    /// Read one session's journal.
    get "/v1/session" session(place: Place, query: SessionQuery) -> JournalReply = sessions::journal;
    /// Write a note, with a checkpoint and a file.
    post "/v1/notes" note_write() [body: NoteWrite] -> NoteWritten = notes::write;
    /// List notes, newest first.
    get "/v1/notes" note_list(place: Place, query: NoteQuery) -> NotesReply = notes::list;
    /// Read one note, in any format.
    get "/v1/note" note_show(place: Place, query: NoteQuery) -> NoteShown = notes::show;
    /// Get a note to fill in.
    get "/v1/note/draft" note_draft(place: Place, query: NoteQuery) -> NoteDraft = notes::draft;
    /// Read a note, and what has changed since.
    get "/v1/resume" resume(place: Place, query: NoteQuery) -> ResumeReply = notes::resume;
        /// Describe what a session or a range of work did, and the gaps that it left.
    get "/v1/work" work(place: Place, query: WorkQuery) -> WorkReply = work::describe;
    /// List filed tickets in that work's note. Where it has none, one is derived.
    post "/v1/work/note" work_note() [body: WorkNoteRequest] -> WorkNoteReply = work::note;
    /// List checkpoints, newest first.
    get "/v1/checkpoints" list(place: Place, query: ListQuery) -> ListReply = read::list;
    /// Show one checkpoint.
    get "/v1/checkpoint" show(place: Place, query: RefQuery) -> ShowReply = read::show;
    /// Read one file of a checkpoint.
    post "/v1/file" file() [body: FileRequest] -> bytes = read::file;
    /// List the files that differ.
    post "/v1/diff" diff() [body: DiffRequest] -> DiffReply = diff::diff;
    /// Write a patch that `git apply` takes.
    post "/v1/patch" patch() [body: DiffRequest] -> bytes = diff::patch;
    /// Plan or run a restore.
    post "/v1/restore" restore() [body: RestoreRequest] -> RestoreReply = restore::restore, delays_stop;
    /// Plan or run the reverse of the last restore.
    post "/v1/undo" undo() [body: UndoRequest] -> RestoreReply = restore::undo, delays_stop;
        /// Plan or run the taking back of one step, or of one session's.
    post "/v1/revert" revert() [body: RevertRequest] -> RestoreReply = revert::revert, delays_stop;
    /// List the versions of a file or directory, newest first.
    post "/v1/log" log() [body: LogRequest] -> LogReply = log::log;
    /// List the states to bisect, and keep them from being pruned.
    post "/v1/bisect/start" bisect_start() [body: BisectStart] -> BisectRange = bisect::start;
    /// Put one of those states in place.
    post "/v1/bisect/step" bisect_step() [body: BisectStep] -> Checkpoint = bisect::step, delays_stop;
    /// End a bisect, and put the work tree back if it was used.
    post "/v1/bisect/end" bisect_end() [body: BisectEnd] -> BisectEnded = bisect::end, delays_stop;
    /// Fill a directory with what a commit of a checkpoint would hold.
    post "/v1/export" export() [body: ExportRequest] -> ExportReply = export::export, delays_stop;
    /// Plan or run the erasing of a path from every checkpoint.
    post "/v1/purge" purge() [body: PurgeRequest] -> PurgeReply = purge::purge, delays_stop;
    /// Plan or run the erasing of a text from all that is recorded beside the files, in every repo.
    post "/v1/purge/text" purge_text() [body: PurgeTextRequest] -> PurgeTextReply = purge_text::purge_text, delays_stop;
    /// Pin or unpin a checkpoint.
    post "/v1/pin" pin() [body: PinRequest] -> Checkpoint = history::pin;
    /// Delete checkpoints.
    post "/v1/delete" delete() [body: DeleteRequest] -> DeleteReply = history::delete;
    /// Plan or run a prune.
    post "/v1/prune" prune() [body: PruneRequest] -> PruneReply = history::prune;
        /// Verify the store, and mend it.
    post "/v1/check" check() [body: CheckRequest] -> CheckReply = crate::maintenance::check::check;
    /// Report on the store and the repos.
    get "/v1/status" status(place: Place) -> StatusReply = status::status;
    /// Report how far a repo's current job has come.
    get "/v1/progress" progress(place: Place) -> ProgressReply = status::progress;
    /// Say whether a path is protected.
    get "/v1/why" why(place: Place) -> WhyReply = status::why;
    /// List the settings in force.
    get "/v1/config" config(place: Place) -> ConfigReply = status::config;
    /// Report on the daemon.
    get "/v1/daemon" daemon_info() -> DaemonInfo = status::info;
    /// Stop the daemon.
    post "/v1/daemon/stop" daemon_stop() -> DaemonInfo = status::stop;
}

pub fn router(daemon: Arc<Daemon>) -> Router {
    let (router, description) = described().routes(routes!(stream::stream)).split_for_parts();
    let description = Arc::new(description);
    let describe = async move |uri: Uri, body: Body| {
        request::check_query(&uri, &[])?;
        request::no_body(body).await?;
        Ok::<_, Failure>(axum::Json(description))
    };
    let unknown = async |method: Method, uri: Uri| {
        reply::no_such_route(format!("ckptd {VERSION} has no route {method} {}", uri.path()))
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
