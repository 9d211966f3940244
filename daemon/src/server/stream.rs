//! The stream of server-sent events.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Uri};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use ckpt_api::{Place, RepoRef, StreamEvent, endpoints, real_path};
use futures_util::StreamExt;
use serde_json::json;
use tokio_stream::wrappers::BroadcastStream;

use super::request;
use crate::error::{Error, Result};
use crate::repos::Daemon;
use crate::repos::events::Published;

/// Follow the changes to history, sessions, notes and watched repos as server-sent events.
#[utoipa::path(get, path = endpoints::STREAM.path, params(Place), responses((status = 200, description = "Events", body = StreamEvent, content_type = "text/event-stream")))]
pub async fn stream(
    State(daemon): State<Arc<Daemon>>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<impl IntoResponse> {
    request::check_query(&uri, &[request::keys_of::<Place>()])?;
    request::no_body(body).await?;
    let place: Place = request::query(&uri)?;
    // An id that is no number is as unknown as one that is too old.
    let last_seen = headers.get("last-event-id").filter(|id| !id.is_empty());
    let last_seen =
        last_seen.map(|id| id.to_str().ok().and_then(|id| id.parse().ok()).unwrap_or(0));
    let subscription = daemon.events.subscribe(last_seen);
    let shared = daemon.clone();
    let filter = tokio::task::spawn_blocking(move || RepoFilter::new(&shared, &place));
    let mut filter = filter.await.map_err(Error::internal)??;

    // The first line tells the reader that it will miss nothing from here on.
    let first = tokio_stream::once(Event::default().comment("listening"));
    let events = tokio_stream::iter(subscription.missed.into_iter().map(Ok))
        .chain(BroadcastStream::new(subscription.live))
        .filter_map(move |received| {
            std::future::ready(match received {
                Ok(published) => filter.accepts(&published).then(|| encode(&published)),
                Err(_) => Some(Event::default().event("lagged").data(r#"{"type":"lagged"}"#)),
            })
        })
        .take_until(async move { daemon.stop.requested().await });
    Ok(Sse::new(first.chain(events).map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()))
}

/// With neither field, it accepts every event.
#[derive(Default)]
struct RepoFilter {
    repo: Option<RepoRef>,
    /// The path that the reader has named. A repo around it may be watched only later.
    path: Option<PathBuf>,
}

impl RepoFilter {
    fn new(daemon: &Arc<Daemon>, place: &Place) -> Result<Self> {
        if *place == Place::default() {
            return Ok(Self::default());
        }
        let repo = daemon.find_repo(place)?.map(|repo| repo.to_wire());
        let path = place.absolute_path().ok().filter(|_| place.repo.is_none());
        Ok(Self { repo, path: path.as_deref().map(real_path) })
    }

    fn accepts(&mut self, published: &Published) -> bool {
        let Some(repo) = &published.repo else { return true };
        if let (StreamEvent::Repo { .. }, Some(path)) = (&published.event, &self.path)
            && repo.root.to_path().is_ok_and(|root| path.starts_with(root))
            && self.repo.as_ref().is_none_or(|known| known.root.path.len() <= repo.root.path.len())
        {
            self.repo = Some(repo.clone());
        }
        self.repo.as_ref().map_or(self.path.is_none(), |wanted| wanted.id == repo.id)
    }
}

fn encode(Published { id, repo, event }: &Published) -> Event {
    let mut data = json!(event);
    data["id"] = json!(id);
    if let Some(repo) = repo {
        data["repo"] = json!(repo);
    }
    let kind = data["type"].as_str().unwrap_or_default();
    Event::default().id(id.to_string()).event(kind).data(data.to_string())
}
