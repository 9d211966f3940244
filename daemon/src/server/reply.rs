//! Reads requests and writes replies, so that every failure has the same shape.

use axum::body::{Body, to_bytes};
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use ckpt_api::{Code, Error, ErrorReply, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use crate::requests::Sink;

const MAX_REQUEST: usize = 8 << 20;
const SEE_OPENAPI: &str = "`GET /v1/openapi.json` describes every request.";

pub struct Failure(pub Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        use Code::*;
        let status = match self.0.code {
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
        (status, axum::Json(ErrorReply { error: self.0 })).into_response()
    }
}

pub fn no_such_route(message: String) -> Failure {
    Failure(Error::new(Code::NoSuchRoute, message, SEE_OPENAPI))
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::BadRequest, format!("malformed request: {cause}"), SEE_OPENAPI)
}

/// A query string.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        Ok(Self(Query::try_from_uri(&parts.uri).map_err(|cause| malformed(cause.body_text()))?.0))
    }
}

/// Reads a JSON body, whatever its content type.
///
/// An unknown field is refused, since a misspelt `dry_run` must not run anything. One that is
/// null, false or empty asks for nothing and passes, so a newer client can talk to this daemon.
pub async fn json<T: DeserializeOwned + Serialize>(body: Body) -> Result<T> {
    let bytes = to_bytes(body, MAX_REQUEST).await;
    let bytes = bytes.map_err(|_| {
        Error::new(
            Code::RequestTooLarge,
            "the request is over 8 MiB, or was cut off",
            "Send less at a time.",
        )
    })?;
    let given: serde_json::Map<String, Value> =
        serde_json::from_str(&ckpt_api::text::decode(&bytes)).map_err(malformed)?;
    let request = T::deserialize(&given).map_err(malformed)?;
    let known = serde_json::to_value(&request).map_err(Error::internal)?;
    let asks_nothing = |value: &Value| {
        matches!(value, Value::Null | Value::Bool(false))
            || value.as_array().is_some_and(Vec::is_empty)
    };
    match given.iter().find(|(name, value)| known.get(name).is_none() && !asks_nothing(value)) {
        Some((name, _)) => Err(malformed(format!("unknown field `{name}`"))),
        None => Ok(request),
    }
}

/// Runs blocking work to its end, even if the client goes away.
pub async fn run<T: Serialize + Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<Response, Failure> {
    let reply =
        tokio::task::spawn_blocking(|| work().map(|value| axum::Json(value).into_response()));
    Ok(reply.await.map_err(Error::internal)??)
}

/// Streams what blocking work sends. A failure after the first piece breaks the connection off.
pub async fn run_streaming(
    work: impl FnOnce(&mut Sink<'_>) -> Result<()> + Send + 'static,
) -> Result<Response, Failure> {
    let (sender, mut pieces) = tokio::sync::mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let outcome = work(&mut |piece| sender.blocking_send(Ok(piece)).map_err(Error::internal));
        if let Err(error) =
            outcome.or_else(|error| if sender.is_closed() { Ok(()) } else { Err(error) })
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
