//! The stream of server-sent events.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::Uri;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use ckpt_api::{StreamEvent, endpoints};
use futures_util::StreamExt;
use tokio_stream::wrappers::BroadcastStream;

use super::request;
use crate::error::Result;
use crate::repos::Daemon;

/// Follow checkpoints, restores and deletions as server-sent events.
#[utoipa::path(get, path = endpoints::STREAM.path, responses((status = 200, description = "Events", body = StreamEvent, content_type = "text/event-stream")))]
pub async fn stream(
    State(daemon): State<Arc<Daemon>>,
    uri: Uri,
    body: Body,
) -> Result<impl IntoResponse> {
    request::check_query(&uri, &[])?;
    request::no_body(body).await?;
    // The first line tells the reader that it will miss nothing from here on.
    let first = tokio_stream::once(Event::default().comment("listening"));
    let events = BroadcastStream::new(daemon.events.subscribe())
        .map(|event| encode(&event.unwrap_or(StreamEvent::Lagged)))
        .take_until(async move { daemon.stop.requested().await });
    Ok(Sse::new(first.chain(events).map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()))
}

fn encode(event: &StreamEvent) -> Event {
    let json = serde_json::to_value(event).unwrap_or_default();
    Event::default().event(json["type"].as_str().unwrap_or_default()).data(json.to_string())
}
