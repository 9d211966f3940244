//! HTTP to the daemon, over its socket.

use std::cell::Cell;
use std::time::Duration;

use ckpt_api::{
    Code, Dirs, Error, ErrorReply, Place, ProgressReply, Result, VERSION, VERSION_HEADER,
};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Method, Request, Response, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;

use crate::{launch, ui};

pub struct Daemon {
    dirs: Dirs,
    runtime: tokio::runtime::Runtime,
    compared_versions: Cell<bool>,
}

/// One request, not yet sent.
pub struct Call<'a> {
    daemon: &'a Daemon,
    method: Method,
    uri: String,
    body: Vec<u8>,
    progress_of: Option<Place>,
    start_daemon: bool,
    patience: Option<Duration>,
}

impl Daemon {
    pub fn new(dirs: Dirs) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(Error::internal)?;
        Ok(Self { dirs, runtime, compared_versions: Cell::new(false) })
    }

    pub fn get(&self, route: &str) -> Call<'_> {
        let uri = format!("/v1/{route}?");
        Call {
            daemon: self,
            method: Method::GET,
            uri,
            body: Vec::new(),
            progress_of: None,
            start_daemon: true,
            patience: None,
        }
    }

    pub fn post(&self, route: &str, body: &impl Serialize) -> Call<'_> {
        Call {
            method: Method::POST,
            body: serde_json::to_vec(body).unwrap_or_default(),
            ..self.get(route)
        }
    }

    fn lost(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(
            Code::Unreachable,
            format!("lost the daemon before its reply was whole: {cause}"),
            format!(
                "Run the command again. If that fails too, read {}.",
                self.dirs.log().display()
            ),
        )
    }

    fn compare_versions(&self, response: &Response<Incoming>) {
        let theirs = response
            .headers()
            .get(VERSION_HEADER)
            .and_then(|value| value.to_str().ok())
            .unwrap_or(VERSION);
        let is_older = theirs != VERSION
            && semver::Version::parse(theirs).ok() < semver::Version::parse(VERSION).ok();
        if is_older && !self.compared_versions.replace(true) {
            ui::warn(&format!(
                "the daemon ({theirs}) is older than ckptctl ({VERSION}). Run `ckptctl daemon restart`."
            ));
        }
    }
}

impl Call<'_> {
    pub fn query(mut self, query: &impl Serialize) -> Self {
        self.uri += &serde_urlencoded::to_string(query).unwrap_or_default();
        self.uri.push('&');
        self
    }

    /// On a terminal, shows how far the repo's job has come if it takes a while.
    pub fn showing_progress(self, place: &Place) -> Self {
        Self { progress_of: ui::can_show_progress().then(|| place.clone()), ..self }
    }

    pub fn only_if_running(self) -> Self {
        Self { start_daemon: false, ..self }
    }

    /// Keeps quiet about an older daemon.
    pub fn without_warnings(self) -> Self {
        self.daemon.compared_versions.set(true);
        self
    }

    pub fn within(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        self.daemon.runtime.block_on(self.in_time(self.fetch()))
    }

    pub fn stream(self, mut each: impl FnMut(&[u8])) -> Result<()> {
        self.daemon.runtime.block_on(async {
            let mut body = self.respond().await?.into_body();
            while let Some(frame) = body.frame().await {
                each(
                    frame
                        .map_err(|cause| self.daemon.lost(cause))?
                        .data_ref()
                        .map_or(&[], Bytes::as_ref),
                );
            }
            Ok(())
        })
    }

    async fn in_time<T>(&self, reply: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(patience) = self.patience else { return reply.await };
        tokio::time::timeout(patience, reply).await.unwrap_or_else(|_| {
            let message = format!("the daemon did not answer within {patience:?}");
            Err(Error::new(
                Code::Timeout,
                message,
                "Look for a stopped or stuck ckptd with `ps`, and end it.",
            ))
        })
    }

    async fn fetch<T: DeserializeOwned>(&self) -> Result<T> {
        self.decode(self.respond().await?).await
    }

    async fn decode<T: DeserializeOwned>(&self, response: Response<Incoming>) -> Result<T> {
        let bytes = response
            .into_body()
            .collect()
            .await
            .map_err(|cause| self.daemon.lost(cause))?
            .to_bytes();
        serde_json::from_slice(&bytes).map_err(|cause| {
            let message = format!("cannot read the daemon's reply: {cause}");
            Error::new(
                Code::Internal,
                message,
                "It may be of another release. Run `ckptctl daemon restart`.",
            )
        })
    }

    async fn respond(&self) -> Result<Response<Incoming>> {
        let response = tokio::select! {
            response = self.send() => response?,
            never = self.follow_progress() => match never {},
        };
        self.daemon.compare_versions(&response);
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(self.decode::<ErrorReply>(response).await?.error)
        }
    }

    /// A daemon that is ending can take a connection and never read it. The next one is asked then.
    async fn send(&self) -> Result<Response<Incoming>> {
        let outcome = match self.attempt().await? {
            Err(cause) if was_never_read(&cause) => self.attempt().await?,
            outcome => outcome,
        };
        outcome.map_err(|cause| self.daemon.lost(cause))
    }

    async fn attempt(&self) -> Result<hyper::Result<Response<Incoming>>> {
        let stream: UnixStream = launch::connect(&self.daemon.dirs, self.start_daemon).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(hyper_util::rt::TokioIo::new(stream))
                .await
                .map_err(|cause| self.daemon.lost(cause))?;
        tokio::spawn(connection);
        let request = Request::builder()
            .method(&self.method)
            .uri(self.uri.trim_end_matches(['?', '&']))
            .header(header::HOST, "localhost")
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::new(Bytes::from(self.body.clone())));
        let too_long =
            |_| Error::new(Code::RequestTooLarge, "an argument is too long to send", "Shorten it.");
        Ok(sender.send_request(request.map_err(too_long)?).await)
    }

    async fn follow_progress(&self) -> std::convert::Infallible {
        let Some(place) = &self.progress_of else { return std::future::pending().await };
        tokio::time::sleep(Duration::from_millis(400)).await;
        let bar = ui::Progress::new();
        loop {
            let call = self.daemon.get("progress").query(place).only_if_running();
            if let Ok(response) = call.send().await
                && let Ok(progress) = call.decode::<ProgressReply>(response).await
            {
                bar.show(&progress);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

/// A Unix socket is reset only if its peer left something unread. After a whole request, it just ends.
fn was_never_read(failure: &hyper::Error) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset};
    let cause =
        std::error::Error::source(failure).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    failure.is_canceled()
        || cause.is_some_and(|cause| matches!(cause.kind(), BrokenPipe | ConnectionReset))
}
