//! The stream of server-sent events.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::Uri;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use ckpt_api::StreamEvent;
use tokio::sync::broadcast::error::RecvError;
use tokio_stream::wrappers::ReceiverStream;

use super::reply::Failure;
use super::request;
use crate::repos::Daemon;

/// Follow checkpoints, restores and deletions as server-sent events.
#[utoipa::path(get, path = "/v1/stream", responses((status = 200, description = "Events", body = StreamEvent, content_type = "text/event-stream")))]
pub async fn stream(
    State(daemon): State<Arc<Daemon>>,
    uri: Uri,
    body: Body,
) -> Result<impl IntoResponse, Failure> {
    request::check_query(&uri, &[])?;
    request::no_body(body).await?;
    let mut events = daemon.events.subscribe();
    let (sender, receiver) = tokio::sync::mpsc::channel::<Result<Event, Infallible>>(1);
    tokio::spawn(async move {
        let forward = async {
            // The first line tells the reader that it will miss nothing from here on.
            let mut next = Event::default().comment("listening");
            while sender.send(Ok(next)).await.is_ok() {
                next = match events.recv().await {
                    Ok(event) => encode(&event),
                    Err(RecvError::Lagged(_)) => encode(&StreamEvent::Lagged),
                    Err(RecvError::Closed) => return,
                };
            }
        };
        tokio::select! {
            () = forward => {}
            () = sender.closed() => {}
            () = daemon.stop.requested() => {}
        }
    });
    Ok(Sse::new(ReceiverStream::new(receiver)).keep_alive(KeepAlive::default()))
}

fn encode(event: &StreamEvent) -> Event {
    let json = serde_json::to_value(event).unwrap_or_default();
    Event::default().event(json["type"].as_str().unwrap_or_default()).data(json.to_string())
}
