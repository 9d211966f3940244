//! HTTP on the Unix socket.

mod openapi;
mod reply;
mod request;
mod routes;
mod stream;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use ckpt_api::Code;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;

use crate::error::{Error, IoContext, Result};
use crate::repos::Daemon;

/// The caller must hold the daemon's lock, which proves any socket already there to be stale.
pub fn bind(socket: &Path) -> Result<UnixListener> {
    // The directory keeps other users out until the socket has its own mode.
    if let Some(dir) = socket.parent() {
        ckpt_api::create_private_dir(dir)?;
    }
    let _ = std::fs::remove_file(socket);
    let listener = UnixListener::bind(socket).cannot("listen on", socket)?;
    std::fs::set_permissions(socket, std::fs::Permissions::from_mode(0o600))
        .cannot("restrict", socket)?;
    Ok(listener)
}

/// Serves until the daemon is asked to stop, and then until the requests under way have their replies.
pub async fn serve(daemon: Arc<Daemon>, listener: UnixListener) {
    let routes = routes::router(daemon.clone());
    let forbidden = Router::new().fallback(async || {
        let hint = "Start your own: `ckptctl daemon start`.";
        Error::new(Code::Forbidden, "this daemon belongs to another user", hint)
    });
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = daemon.stop.requested() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((peer, _)) => {
                    let is_owner = ckpt_api::is_peer_own_user(&peer);
                    let router = if is_owner { routes.clone() } else { forbidden.clone() };
                    connections.spawn(serve_connection(daemon.clone(), peer, router));
                }
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

async fn serve_connection(daemon: Arc<Daemon>, peer: UnixStream, router: Router) {
    // Half-close: a hook that is killed once its request is sent still gets its checkpoint.
    let mut http = hyper::server::conn::http1::Builder::new();
    let connection = http
        .half_close(true)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(peer), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(connection);
    tokio::select! {
        _ = connection.as_mut() => return,
        () = daemon.stop.requested() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
