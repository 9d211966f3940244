//! The requests that add what was pulled.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ckpt_api::endpoints::RawBody;
use ckpt_api::mirror::{
    Frame, Hash, ImportReply, ImportRequest, ImportStep, NewRepoRequest, Stored,
};
use ckpt_api::{Code, RepoRef, StreamEvent, is_alive};
use ckpt_core::mirror::{Import, Incoming, assess};
use ckpt_core::model::ObjectId;
use ckpt_core::restore::directory::require_empty;
use ckpt_core::store::{GcGuard, TranscriptPiece};
use parking_lot::{Condvar, Mutex};

use crate::error::{Error, IoContext, Result};
use crate::maintenance::Maintenance;
use crate::process;
use crate::repos::{Daemon, resolve};
use crate::transcripts::{NewRoot, relocate};

/// An import whose client lives and sends nothing for this long is given up.
const MAX_PAUSE: Duration = Duration::from_secs(15 * 60);
const LIVENESS_INTERVAL: Duration = Duration::from_secs(1);

/// The import that is under way. Clients take turns, by a lock of their own.
#[derive(Default)]
struct Imports {
    current: Mutex<Current>,
    ended: Condvar,
}

#[derive(Default)]
struct Current {
    /// Its client's process, and when that last sent something.
    client: Option<(u32, Instant)>,
    incoming: Incoming,
    /// Whether a thread holds a guard for it.
    is_guarded: bool,
}

pub fn new_repo(daemon: &Arc<Daemon>, request: NewRepoRequest) -> Result<RepoRef> {
    let dir = resolve::directory(&request.dir)?;
    require_empty(&dir)?;
    std::fs::create_dir_all(&dir).cannot("create", &dir)?;
    Ok(daemon.watch_exactly(&dir)?.to_wire())
}

pub fn write_objects(daemon: &Arc<Daemon>, RawBody(bytes): RawBody) -> Result<Stored> {
    let Some(frames) = Frame::take_all(&bytes) else {
        let hint = "Use `ckptctl mirror`, of the same release as the daemon.";
        return Err(Error::new(Code::BadRequest, "the request is not a series of frames", hint));
    };
    let imports = daemon.shared_state::<Imports>();
    let mut current = imports.current.lock();
    if let Some((_, last_seen)) = &mut current.client {
        *last_seen = Instant::now();
    }
    Ok(Stored { objects: current.incoming.add(&daemon.store, &frames)? })
}

pub fn import(daemon: &Arc<Daemon>, request: ImportRequest) -> Result<ImportReply> {
    let imports = daemon.shared_state::<Imports>();
    let mut current = imports.current.lock();
    current.client = Some((request.pid, Instant::now()));
    let guard = daemon.store.gc_guard();
    if !std::mem::replace(&mut current.is_guarded, true) {
        keep_objects_until_it_ends(daemon.clone(), imports.clone());
    }
    let cancellation = &daemon.stop.cancellation;
    match &request.step {
        ImportStep::Look => {
            let repo = daemon.repo(&request.place)?;
            let wanted = Import::new(&guard, &request, &repo.id)?
                .wanted(&mut current.incoming, cancellation)?;
            Ok(ImportReply {
                wanted: wanted.iter().map(|id| Hash(id.0)).collect(),
                ..Default::default()
            })
        }
        ImportStep::Assess { lost } => {
            let lost = lost.iter().map(|id| ObjectId(id.0)).collect();
            let affected = assess(&guard, &request, &current.incoming, lost, cancellation)?;
            Ok(ImportReply { affected, ..Default::default() })
        }
        ImportStep::Finish => {
            let reply = finish(daemon, &guard, &request, &mut current.incoming);
            current.client = None;
            imports.ended.notify_all();
            reply
        }
    }
}

/// No checkpoint needs the objects that have come so far, so only a guard keeps them from a sweep.
fn keep_objects_until_it_ends(daemon: Arc<Daemon>, imports: Arc<Imports>) {
    process::spawn("import", move || {
        let _guard = daemon.store.gc_guard();
        let is_under_way = |(pid, last_seen): (u32, Instant)| {
            is_alive(pid) && last_seen.elapsed() < MAX_PAUSE && !daemon.stop.is_requested()
        };
        let mut current = imports.current.lock();
        while current.client.is_some_and(is_under_way) {
            imports.ended.wait_for(&mut current, LIVENESS_INTERVAL);
        }
        *current = Current::default();
        drop(current);
        process::release_memory();
    });
}

fn finish(
    daemon: &Arc<Daemon>,
    guard: &GcGuard<'_>,
    request: &ImportRequest,
    incoming: &mut Incoming,
) -> Result<ImportReply> {
    let repo = daemon.repo(&request.place)?;
    let history = repo.lock_history(daemon)?;
    let mut import = Import::new(guard, request, &repo.id)?;

    let roots = NewRoot { old: &request.project.root.to_path()?, new: &repo.root() };
    let keeps_transcripts = daemon.repo_settings(&repo).config.sessions.transcripts;
    let agents: HashMap<String, String> = import.agents_by_session();
    let relocate = |piece: &mut TranscriptPiece, text: &mut Vec<u8>| {
        let agent = agents.get(&piece.session).filter(|_| keeps_transcripts);
        let agent_dir = agent.and_then(|agent| request.agent_dirs.get(agent)?.to_path().ok());
        agent.zip(agent_dir).is_some_and(|(agent, dir)| relocate(agent, &dir, &roots, piece, text))
    };
    let (added, affected) =
        import.finish(&history, incoming, &relocate, &daemon.stop.cancellation)?;

    if added > 0 {
        tracing::info!("pulled {added} checkpoints into {}", repo.root().display());
        daemon.publish(&repo, StreamEvent::Lagged);
        Maintenance::of(daemon).after_commit(&daemon.store);
    }
    let newest =
        request.project.newest.as_ref().map(|it| guard.checkpoint(&import.id_here(&it.id)));
    let newest = newest.transpose()?.flatten().filter(|record| record.repo == repo.id);
    Ok(ImportReply {
        wanted: Vec::new(),
        added,
        newest: newest.map(|record| record.id.0),
        affected,
    })
}
