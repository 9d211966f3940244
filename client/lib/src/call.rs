//! Sends typed requests to the daemon, as HTTP over its Unix socket.

use std::convert::Infallible;
use std::io::Write;
use std::marker::PhantomData;
use std::sync::Once;
use std::time::Duration;

use ckpt_api::endpoints::{self, Endpoint, Method, RawBody};
use ckpt_api::{
    Code, Dirs, Error, ErrorReply, IoContext, Place, ProgressReply, Result, VERSION, VERSION_HEADER,
};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Response, header};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::launch;

/// A call that is answered sooner than this reports no progress.
const PROGRESS_DELAY: Duration = Duration::from_millis(400);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Receives the progress of one call. It is dropped when the reply begins to arrive.
pub type ProgressCallback = Box<dyn FnMut(&ProgressReply)>;

/// Receives what a front end may want to show to its user. By default, each method does nothing.
pub trait Observer: Send + Sync {
    /// The daemon is of an older release than this library. Called at most once for each client.
    fn daemon_is_older(&self, _daemon_version: &str) {}

    /// A call made [`with_progress`](Call::with_progress) is taking a while. Return a callback to
    /// have the daemon polled for its progress.
    fn call_is_slow(&self) -> Option<ProgressCallback> {
        None
    }
}

/// A client of one daemon. It connects anew for each call, and starts no thread.
pub struct Client {
    pub(crate) dirs: Dirs,
    pub(crate) runtime: tokio::runtime::Runtime,
    observer: Option<Box<dyn Observer>>,
    version_warning: Once,
}

/// A request that has not been sent yet.
#[must_use]
pub struct Call<'a, Reply> {
    pub(crate) client: &'a Client,
    request: Result<hyper::Request<Full<Bytes>>>,
    progress_of: Option<Place>,
    start_daemon: bool,
    timeout: Option<Duration>,
    reply: PhantomData<Reply>,
}

impl Client {
    /// Makes a client for the daemon that keeps its files in `dirs`. It does not connect yet.
    pub fn new(dirs: Dirs) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(Error::internal)?;
        Ok(Self { dirs, runtime, observer: None, version_warning: Once::new() })
    }

    pub fn with_observer(self, observer: impl Observer + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    /// Prepares a call. Finish it with [`Call::send`], [`Call::stream`] or [`Call::subscribe`],
    /// whichever fits the endpoint's reply.
    pub fn call<Request: Serialize, Reply>(
        &self,
        endpoint: Endpoint<Request, Reply>,
        request: &Request,
    ) -> Call<'_, Reply> {
        self.prepare(encode(endpoint, request))
    }

    /// Like [`Self::call`], for an endpoint that takes bytes.
    pub fn call_with_bytes<Reply>(
        &self,
        endpoint: Endpoint<RawBody, Reply>,
        body: RawBody,
    ) -> Call<'_, Reply> {
        self.prepare(with_body(
            hyper::Request::post(endpoint.path),
            "application/octet-stream",
            body.0,
        ))
    }

    fn prepare<Reply>(&self, request: Result<hyper::Request<Full<Bytes>>>) -> Call<'_, Reply> {
        Call {
            client: self,
            request,
            progress_of: None,
            start_daemon: true,
            timeout: None,
            reply: PhantomData,
        }
    }

    pub(crate) fn connection_lost(&self, cause: hyper::Error) -> Error {
        let log = self.dirs.log();
        let message = format!("lost the daemon before its reply was complete: {cause}");
        let hint = format!("Run the command again. If that fails too, read {}.", log.display());
        Error::new(Code::Unreachable, message, hint)
    }

    fn check_version(&self, response: &Response<Incoming>) {
        let header = response.headers().get(VERSION_HEADER);
        if let Some(observer) = &self.observer
            && let Some(version) = header.and_then(|value| value.to_str().ok())
            && version != VERSION
            && semver::Version::parse(version).ok() < semver::Version::parse(VERSION).ok()
        {
            self.version_warning.call_once(|| observer.daemon_is_older(version));
        }
    }

    async fn decode<T: DeserializeOwned>(&self, response: Response<Incoming>) -> Result<T> {
        let body = response.into_body().collect().await;
        let bytes = body.map_err(|cause| self.connection_lost(cause))?.to_bytes();
        serde_json::from_slice(&bytes).map_err(|cause| {
            let message = format!("cannot read the daemon's reply: {cause}");
            let hint = "The daemon may be of another release. Run `ckptctl daemon restart`.";
            Error::new(Code::Internal, message, hint)
        })
    }
}

impl<Reply: DeserializeOwned> Call<'_, Reply> {
    /// Sends the request and waits for the whole reply.
    pub fn send(self) -> Result<Reply> {
        self.block_on(async { self.client.decode(self.response().await?).await })
    }
}

impl<Reply> Call<'_, Reply> {
    /// If the call takes a while, reports the progress of that repo's job to the [`Observer`].
    pub fn with_progress(self, repo: &Place) -> Self {
        Self { progress_of: Some(repo.clone()), ..self }
    }

    /// Fails with [`Code::Unreachable`] instead of starting the daemon.
    pub fn only_if_running(self) -> Self {
        Self { start_daemon: false, ..self }
    }

    /// Fails with [`Code::Timeout`] if the reply takes longer than this, counting the daemon's
    /// start. For a streamed reply, it limits only the wait for the stream to open.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Writes the request and returns, without a reply. It never starts the daemon or waits for it.
    pub fn send_without_waiting(self) -> Result<()> {
        let (head, body) = self.request?.into_parts();
        let socket = self.client.dirs.socket();
        self.client.runtime.block_on(async {
            let stream = launch::try_connect(&socket).await?.ok_or_else(launch::not_running)?;
            let Ok(body) = body.collect().await.map(|body| body.to_bytes());
            let (method, path, length) = (head.method, head.uri, body.len());
            let head = format!(
                "{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n"
            );
            let mut stream = stream.into_std().cannot("write to", &socket)?;
            stream.write_all(&[head.as_bytes(), &body].concat()).cannot("write to", &socket)
        })
    }

    pub(crate) fn block_on<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.client.runtime.block_on(async {
            let Some(timeout) = self.timeout else { return work.await };
            tokio::time::timeout(timeout, work).await.unwrap_or_else(|_| {
                let message = format!("the daemon did not answer within {timeout:?}");
                let hint = "Look for a stopped or stuck ckptd with `ps`, and end it.";
                Err(Error::new(Code::Timeout, message, hint))
            })
        })
    }

    /// Returns a successful response with its body still unread, or else the daemon's error.
    pub(crate) async fn response(&self) -> Result<Response<Incoming>> {
        let response = tokio::select! {
            response = self.send_with_retry() => response?,
            never = self.poll_progress() => match never {},
        };
        self.client.check_version(&response);
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(self.client.decode::<ErrorReply>(response).await?.error)
        }
    }

    /// A daemon that is stopping can accept a connection and never read from it. The request is
    /// then sent once more, and reaches the next daemon.
    async fn send_with_retry(&self) -> Result<Response<Incoming>> {
        let outcome = match self.send_once().await? {
            Err(cause) if was_never_read(&cause) => self.send_once().await?,
            outcome => outcome,
        };
        outcome.map_err(|cause| self.client.connection_lost(cause))
    }

    async fn send_once(&self) -> Result<hyper::Result<Response<Incoming>>> {
        let request = self.request.clone()?;
        let stream = launch::connect(&self.client.dirs, self.start_daemon).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream))
            .await
            .map_err(|cause| self.client.connection_lost(cause))?;
        tokio::spawn(connection);
        Ok(sender.send_request(request).await)
    }

    /// Never returns. It is cancelled when the response arrives.
    async fn poll_progress(&self) -> Infallible {
        let (Some(repo), Some(observer)) = (&self.progress_of, &self.client.observer) else {
            return std::future::pending().await;
        };
        tokio::time::sleep(PROGRESS_DELAY).await;
        let Some(mut report) = observer.call_is_slow() else { return std::future::pending().await };
        let poll = self.client.call(endpoints::PROGRESS, repo).only_if_running();
        loop {
            if let Ok(response) = poll.send_with_retry().await
                && let Ok(progress) = self.client.decode(response).await
            {
                report(&progress);
            }
            tokio::time::sleep(PROGRESS_INTERVAL).await;
        }
    }
}

fn encode<Request: Serialize, Reply>(
    endpoint: Endpoint<Request, Reply>,
    request: &Request,
) -> Result<hyper::Request<Full<Bytes>>> {
    let mut body = Vec::new();
    let builder = if endpoint.method == Method::Get {
        let query = serde_urlencoded::to_string(request).map_err(Error::internal)?;
        let separator = if query.is_empty() { "" } else { "?" };
        hyper::Request::get(format!("{}{separator}{query}", endpoint.path))
    } else {
        serde_json::to_writer(&mut body, request).map_err(Error::internal)?;
        hyper::Request::post(endpoint.path)
    };
    with_body(builder, "application/json", body)
}

fn with_body(
    builder: hyper::http::request::Builder,
    content_type: &str,
    body: Vec<u8>,
) -> Result<hyper::Request<Full<Bytes>>> {
    builder
        .header(header::HOST, "localhost")
        .header(header::CONTENT_TYPE, content_type)
        .body(Full::from(body))
        .map_err(|_| {
            Error::new(Code::RequestTooLarge, "an argument is too long to send", "Shorten it.")
        })
}

/// Whether the daemon closed the connection without reading the request, so that it is safe to
/// send it again. A Unix socket is reset only if its peer closes it with data still unread.
fn was_never_read(failure: &hyper::Error) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset};
    let cause =
        std::error::Error::source(failure).and_then(|cause| cause.downcast_ref::<std::io::Error>());
    failure.is_canceled()
        || cause.is_some_and(|cause| matches!(cause.kind(), BrokenPipe | ConnectionReset))
}
