//! JSON over HTTPS to one service: time-outs, rate limits, redirects and errors.

use std::time::Duration;

use chrono::{DateTime, Utc};
use ckpt_api::text::count;
use ckpt_api::{Code, Error, Result};
use serde_json::Value;
use ureq::http::{HeaderMap, Method, Request};

use super::destination::{Destination, Provider};
use crate::http::agent_config;
use crate::ui;

const MAX_ATTEMPTS: u32 = 4;
/// A rate limit that lasts longer than this is reported as an error instead of being waited for.
const MAX_WAIT: Duration = Duration::from_secs(65);
/// The wait that GitHub recommends when a reply does not give one.
const DEFAULT_WAIT: Duration = Duration::from_secs(60);
const MAX_REPLY: u64 = 64 << 20;
/// No real project has this many pages of tickets, so reaching it means that the paging loops.
pub const MAX_PAGES: usize = 1000;

pub struct Http {
    agent: ureq::Agent,
    provider: Provider,
    base: String,
    headers: Vec<(&'static str, String)>,
    secret: String,
}

pub struct Reply {
    pub status: u16,
    headers: HeaderMap,
    pub body: Value,
}

/// Whether a request changes something, and so must not simply be sent again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Reads,
    Writes,
}

impl Http {
    /// `secret` is kept out of error messages.
    pub fn new(to: &Destination, secret: &str, headers: Vec<(&'static str, String)>) -> Self {
        let agent = agent_config(&to.url).timeout_global(Some(to.settings.timeout)).build().into();
        Self { agent, provider: to.provider, base: to.url.clone(), headers, secret: secret.into() }
    }

    pub fn get(&self, path: &str) -> Result<Reply> {
        self.require_success(self.send(Effect::Reads, Method::GET, path, None)?)
    }

    pub fn write(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        Ok(self.require_success(self.send(Effect::Writes, method, path, Some(body))?)?.body)
    }

    /// Gathers every page. `fetch` takes a cursor, and returns a page and the next cursor.
    pub fn all_pages(
        &self,
        mut fetch: impl FnMut(Option<&str>) -> Result<(Value, Option<String>)>,
    ) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let (Value::Array(page), next) = fetch(cursor.as_deref())? else {
                return Err(self.bad_reply("a list is missing"));
            };
            items.extend(page);
            match next {
                None => return Ok(items),
                same if same == cursor => break,
                next => cursor = next,
            }
        }
        Err(self.bad_reply("its pages do not end"))
    }

    /// Sends a request to a path under the base URL, or to a full URL that the service gave.
    /// Follows redirects on the same server, and waits for short rate limits to end.
    pub fn send(
        &self,
        effect: Effect,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Reply> {
        let mut url =
            if path.contains("://") { path.into() } else { format!("{}{path}", self.base) };
        for attempt in 1..=MAX_ATTEMPTS {
            // The token goes only to the server that the user named.
            if url.split('/').take(3).ne(self.base.split('/').take(3)) {
                return Err(self.bad_reply("it points to another server"));
            }
            let sent = self.send_once(&method, &url, body);
            let reply = sent.map_err(|cause| self.unreachable(&cause, effect))?;
            if let (301 | 307 | 308, Some(moved)) = (reply.status, reply.header("location")) {
                let origin = self.base.split('/').take(3).collect::<Vec<_>>().join("/");
                url = if moved.starts_with('/') { origin + moved } else { moved.into() };
                continue;
            }
            match rate_limit_wait(self.provider, &reply, effect, Utc::now()) {
                None if reply.status >= 500 => {
                    return Err(self.unavailable(self.error_text(&reply), effect));
                }
                None => return Ok(reply),
                Some(wait) if wait > MAX_WAIT || attempt == MAX_ATTEMPTS => {
                    let message = format!("{:?}'s rate limit is reached", self.provider);
                    let minutes = count(wait.as_secs().div_ceil(60).max(1), "minute");
                    let hint = format!("Try again in {minutes}.");
                    return Err(Error::new(Code::Tracker, message, hint));
                }
                Some(wait) => {
                    let seconds = wait.as_secs();
                    ui::warn(&format!("{:?} asks for a pause; waiting {seconds} s", self.provider));
                    std::thread::sleep(wait);
                }
            }
        }
        Err(self.bad_reply("it keeps redirecting"))
    }

    fn send_once(
        &self,
        method: &Method,
        url: &str,
        body: Option<&Value>,
    ) -> Result<Reply, ureq::Error> {
        let mut request = Request::builder().method(method).uri(url);
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        let response = match body {
            Some(body) => {
                let request = request.header("content-type", "application/json");
                self.agent.run(request.body(body.to_string())?)
            }
            None => self.agent.run(request.body(())?),
        };
        let (head, body) = response?.into_parts();
        let bytes = body.into_with_config().limit(MAX_REPLY).read_to_vec()?;
        let body = serde_json::from_slice(&bytes).unwrap_or_default();
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
    }

    pub fn require_success(&self, reply: Reply) -> Result<Reply> {
        if (200..300).contains(&reply.status) {
            Ok(reply)
        } else {
            Err(self.rejection_error(&reply))
        }
    }

    pub fn rejection_error(&self, reply: &Reply) -> Error {
        let hint = match reply.status {
            _ if reply.status == 401 || reply.has_code("AUTHENTICATION_ERROR") => {
                return self.bad_token();
            }
            403 | 404 => {
                "Check `tracker.project` with `ckptctl config`, and what the token may do there."
            }
            400 | 410 if self.error_text(reply).to_lowercase().contains("version") => {
                "The tracker has retired the version of its API that ckpt uses. Upgrade ckpt."
            }
            410 => "Turn issues on for that project, or set another `tracker.project`.",
            _ => "Check the settings under [tracker] with `ckptctl config`.",
        };
        let message = format!("{:?} refused: {}", self.provider, self.error_text(reply));
        Error::new(Code::Tracker, message, hint)
    }

    pub fn bad_token(&self) -> Error {
        let message = format!("{:?} does not accept the token; it may have expired", self.provider);
        Error::new(Code::Tracker, message, "Export a valid one, then try again.")
    }

    /// The error for a reply that cannot be understood. Its code is `Timeout`, because a write may
    /// still have happened.
    pub fn bad_reply(&self, cause: &str) -> Error {
        let message = format!("cannot use the reply from {}: {cause}", self.base);
        let hint = "Check the tracker's URL with `ckptctl config`, then try again.";
        Error::new(Code::Timeout, message, hint)
    }

    fn unreachable(&self, cause: &ureq::Error, effect: Effect) -> Error {
        let never_sent = match cause {
            ureq::Error::Io(cause) => cause.kind() == std::io::ErrorKind::ConnectionRefused,
            other => matches!(other, ureq::Error::HostNotFound | ureq::Error::ConnectionFailed),
        };
        self.unavailable(cause.to_string(), if never_sent { Effect::Reads } else { effect })
    }

    fn unavailable(&self, cause: String, effect: Effect) -> Error {
        let code = if effect == Effect::Writes { Code::Timeout } else { Code::Tracker };
        let message = format!("{:?} is not answering at {} ({cause})", self.provider, self.base);
        Error::new(code, message, "Try again when it is back.")
    }

    /// Collects the error messages in a reply, from the fields that the three services use.
    fn error_text(&self, reply: &Reply) -> String {
        let body = &reply.body;
        let mut parts = vec![format!("HTTP {}", reply.status), text(&body["message"])];

        parts.extend(items(&body["errorMessages"]).map(text));
        parts.extend(items(&body["errors"]).map(|error| text(&error["message"])));
        let fields = body["errors"].as_object().into_iter().flatten();
        parts.extend(fields.map(|(field, error)| format!("{field}: {}", text(error))));
        parts.retain(|text| !text.is_empty());
        parts.join("; ").replace(&self.secret, "[redacted]").chars().take(500).collect()
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Whether one of its GraphQL errors has this code.
    fn has_code(&self, code: &str) -> bool {
        items(&self.body["errors"]).any(|error| error["extensions"]["code"] == code)
    }
}

/// A JSON string's text. It is empty for any other value.
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// A JSON array's items. There are none for any other value.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// How long a reply says to wait, if it is a rate limit. Each service says it differently.
fn rate_limit_wait(
    provider: Provider,
    reply: &Reply,
    effect: Effect,
    now: DateTime<Utc>,
) -> Option<Duration> {
    let number = |name: &str| reply.header(name)?.trim().parse::<i64>().ok();
    let retry_after = number("retry-after")
        .and_then(|seconds| now.checked_add_signed(chrono::TimeDelta::try_seconds(seconds)?));
    let (is_limit, reset) = match provider {
        Provider::GitHub => {
            let is_used_up = number("x-ratelimit-remaining") == Some(0);
            let mentions_limit = text(&reply.body["message"]).to_lowercase().contains("rate limit");
            let reset = number("x-ratelimit-reset").filter(|_| is_used_up);
            (
                reply.status == 403 && (is_used_up || mentions_limit || retry_after.is_some()),
                reset.and_then(|at| DateTime::from_timestamp(at, 0)),
            )
        }
        Provider::Jira => {
            // Jira may omit the seconds from the time.
            let time =
                |text: &str| text.parse().or_else(|_| text.replace('Z', ":00Z").parse()).ok();
            (
                reply.status == 503 && retry_after.is_some() && effect == Effect::Reads,
                reply.header("x-ratelimit-reset").and_then(time),
            )
        }
        Provider::Linear => {
            let limits = ["requests", "complexity", "endpoint-requests"].into_iter();
            let used_up = limits.filter(|limit| {
                number(&format!("x-ratelimit-{limit}-remaining")).is_none_or(|left| left <= 0)
            });
            let reset =
                used_up.filter_map(|limit| number(&format!("x-ratelimit-{limit}-reset"))).max();
            (reply.has_code("RATELIMITED"), reset.and_then(DateTime::from_timestamp_millis))
        }
    };
    let wait = retry_after
        .or(reset)
        .map_or(DEFAULT_WAIT, |until| (until - now).to_std().unwrap_or_default());
    (is_limit || reply.status == 429).then_some(wait)
}
