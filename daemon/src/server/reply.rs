//! Writes replies, so that every failure has the same shape.

use std::time::Duration;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use ckpt_api::{Code, ErrorReply};
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use crate::error::{Error, Result};
use crate::wire::Sink;

/// A stream holds a thread until its reader is done, and a pager may stay open for days.
const MAX_STREAMS: usize = 64;
const MAX_STREAM_WAIT: Duration = Duration::from_secs(10);

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        use Code::*;
        let status = match self.code {
            BadRequest | BadNote | OutsideRepo | AmbiguousRef | RefusedRoot | Limit => {
                StatusCode::BAD_REQUEST
            }
            RequestTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Forbidden => StatusCode::FORBIDDEN,
            NoSuchRoute | NoNote | NotWatched | UnknownRef | NoSuchPath | NothingToUndo => {
                StatusCode::NOT_FOUND
            }
            RootMissing | BadConfig | OtherBranch | InTheWay | PlanChanged | Protected
            | Conflict | Bisect => StatusCode::CONFLICT,
            DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            Missing => StatusCode::GONE,
            Stopping | Busy => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, axum::Json(ErrorReply { error: self.into() })).into_response()
    }
}

/// Runs a blocking handler to its end, even if the client goes away.
pub async fn run<T: Serialize + Send + 'static>(
    handler: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<Response> {
    let reply =
        tokio::task::spawn_blocking(|| handler().map(|value| axum::Json(value).into_response()));
    reply.await.map_err(Error::internal)?
}

/// Streams what a blocking handler sends. A failure after the first piece closes the connection.
pub async fn run_streaming(
    handler: impl FnOnce(&mut Sink<'_>) -> Result<()> + Send + 'static,
) -> Result<Response> {
    static STREAMS: Semaphore = Semaphore::const_new(MAX_STREAMS);
    let Ok(Ok(permit)) = tokio::time::timeout(MAX_STREAM_WAIT, STREAMS.acquire()).await else {
        let message = "too many readers have not finished reading their files or patches";
        return Err(Error::new(Code::Busy, message, "Close a pager, then try again."));
    };
    let (sender, mut pieces) = tokio::sync::mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let _permit = permit;
        let outcome =
            handler(&mut |piece| sender.blocking_send(Ok(piece)).map_err(Error::internal));
        if let Err(error) = outcome
            && !sender.is_closed()
        {
            if error.code == Code::Damaged {
                tracing::warn!("{error}");
            }
            let _ = sender.blocking_send(Err(error));
        }
    });
    let first = pieces.recv().await.transpose()?.unwrap_or_default();
    let body = Body::from_stream(tokio_stream::once(Ok(first)).chain(ReceiverStream::new(pieces)));
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], body).into_response())
}
