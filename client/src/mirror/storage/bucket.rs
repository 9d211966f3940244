//! A mirror in an S3-compatible bucket.
//!
//! Every request can be repeated safely, so one that fails for a passing cause is tried a few times.

use std::collections::HashSet;
use std::time::Duration;

use ckpt_api::config::Mirror as Settings;
use ckpt_api::{Code, Error, Result, regex};
use rusty_s3::{Credentials, S3Action, UrlStyle};
use serde::{Deserialize, Serialize};
use ureq::http::{Method, Request};

use super::{MAX_FILE_BYTES, Storage};
use crate::http::agent_config;

const ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// It is long so that a clock that is behind does no harm. The URL never leaves this process.
const SIGNATURE_LIFE: Duration = Duration::from_secs(24 * 3600);
const BYTES_PER_TIMEOUT: usize = 2_000_000;
/// What a reply is given time for. A pack is no larger.
const TYPICAL_REPLY_BYTES: usize = 16 << 20;

/// An empty string means that it is not set.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BucketAccess {
    endpoint: String,
    region: String,
    access_key_id: String,
    secret_access_key: String,
    #[serde(skip)]
    session_token: String,
}

impl BucketAccess {
    /// The environment wins over the configuration, and that over what `init` has remembered.
    pub fn in_force(settings: &Settings, remembered: &Self) -> Self {
        let env = |name| std::env::var(name).unwrap_or_default().trim().to_owned();
        let first = |choices: [&str; 4]| {
            choices.into_iter().find(|it| !it.is_empty()).unwrap_or_default().into()
        };
        let keys = [
            [env("AWS_ACCESS_KEY_ID"), env("AWS_SECRET_ACCESS_KEY"), env("AWS_SESSION_TOKEN")],
            [settings.access_key_id.clone(), settings.secret_access_key.clone(), String::new()],
            [remembered.access_key_id.clone(), remembered.secret_access_key.clone(), String::new()],
        ];
        let [access_key_id, secret_access_key, session_token] =
            keys.into_iter().find(|[id, ..]| !id.is_empty()).unwrap_or_default();
        Self {
            endpoint: first([
                &env("AWS_ENDPOINT_URL_S3"),
                &env("AWS_ENDPOINT_URL"),
                &settings.endpoint,
                &remembered.endpoint,
            ]),
            region: first([
                &env("AWS_REGION"),
                &env("AWS_DEFAULT_REGION"),
                &settings.region,
                &remembered.region,
            ]),
            access_key_id,
            secret_access_key,
            session_token,
        }
    }

    /// Keys that come with a session token soon expire, so they are not kept.
    pub fn to_remember(&self) -> Self {
        if self.session_token.is_empty() {
            return self.clone();
        }
        Self { endpoint: self.endpoint.clone(), region: self.region.clone(), ..Self::default() }
    }

    pub fn has_keys(&self) -> bool {
        !self.access_key_id.is_empty() && !self.secret_access_key.is_empty()
    }
}

pub struct Bucket {
    bucket: rusty_s3::Bucket,
    prefix: String,
    credentials: Credentials,
    agent: ureq::Agent,
    timeout: Duration,
}

struct Reply {
    status: u16,
    body: Vec<u8>,
}

/// A page of a listing. The signing crate's own parser accepts only Amazon's XML namespace.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<ListedFile>,
    is_truncated: bool,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListedFile {
    key: String,
    size: u64,
}

impl Bucket {
    pub fn new(
        name: String,
        prefix: String,
        access: BucketAccess,
        timeout: Duration,
    ) -> Result<Self> {
        if !access.has_keys() {
            let hint = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or `access_key_id` and `secret_access_key` under [mirror] in your config.toml.";
            return Err(Error::new(Code::Mirror, "there are no keys for the bucket", hint));
        }
        let BucketAccess { endpoint, region, access_key_id, secret_access_key, session_token } =
            access;
        let region = if region.is_empty() { "us-east-1".into() } else { region };
        let (endpoint, style) = match endpoint.trim_end_matches('/') {
            // A name with dots would not match Amazon's certificate.
            "" if !name.contains('.') => {
                (format!("https://s3.{region}.amazonaws.com/"), UrlStyle::VirtualHost)
            }
            "" => (format!("https://s3.{region}.amazonaws.com/"), UrlStyle::Path),
            given => (format!("{given}/"), UrlStyle::Path),
        };
        let url = endpoint.parse().ok();
        let Some(bucket) = url.and_then(|url| rusty_s3::Bucket::new(url, style, name, region).ok())
        else {
            let hint = "Set AWS_ENDPOINT_URL, or `endpoint` under [mirror], to a URL such as https://s3.example.com.";
            return Err(Error::new(Code::Mirror, "the bucket's endpoint is not a valid URL", hint));
        };
        let credentials = match session_token.as_str() {
            "" => Credentials::new(access_key_id, secret_access_key),
            token => Credentials::new_with_token(access_key_id, secret_access_key, token),
        };
        let agent = agent_config(&endpoint)
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout))
            .timeout_send_request(Some(timeout))
            .build();
        Ok(Self { bucket, prefix, credentials, agent: agent.into(), timeout })
    }

    fn object(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    fn put(&self, path: &str, bytes: &[u8], only_if_new: bool) -> Result<()> {
        let object = self.object(path);
        let mut action = self.bucket.put_object(Some(&self.credentials), &object);
        let mut request = Request::builder().method(Method::PUT);
        if only_if_new {
            action.headers_mut().insert("if-none-match", "*");
            request = request.header("if-none-match", "*");
        }
        match self.send(request.uri(action.sign(SIGNATURE_LIFE).as_str()), bytes)? {
            Reply { status: 200..300, .. } => Ok(()),
            Reply { status: 409 | 412, .. } if only_if_new => Ok(()),
            // This server has no conditional writes.
            Reply { status: 501, .. } if only_if_new => self.put(path, bytes, false),
            reply => Err(self.refusal("write", path, &reply)),
        }
    }

    fn send(&self, request: ureq::http::request::Builder, body: &[u8]) -> Result<Reply> {
        let request = request.body(body).map_err(Error::internal)?;
        let mut attempt = 1;
        loop {
            let outcome = self.send_once(request.clone());
            let may_pass = outcome.as_ref().map_or(true, Reply::is_passing_failure);
            if !may_pass || attempt == ATTEMPTS {
                return outcome.map_err(|cause| self.unreachable(&cause));
            }
            std::thread::sleep(FIRST_PAUSE * 2u32.pow(attempt - 1));
            attempt += 1;
        }
    }

    fn send_once(&self, request: Request<&[u8]>) -> Result<Reply, ureq::Error> {
        let time_for = |bytes: usize| Some(self.timeout * (1 + bytes / BYTES_PER_TIMEOUT) as u32);
        let sent = request.body().len();
        let request = (self.agent.configure_request(request))
            .timeout_send_body(time_for(sent))
            .timeout_recv_response(time_for(sent))
            .timeout_recv_body(time_for(TYPICAL_REPLY_BYTES))
            .build();
        let mut response = if request.method() == Method::PUT {
            self.agent.run(request)?
        } else {
            self.agent.run(request.map(drop))?
        };
        let body = response.body_mut().with_config().limit(MAX_FILE_BYTES).read_to_vec()?;
        Ok(Reply { status: response.status().as_u16(), body })
    }

    fn server(&self) -> String {
        self.bucket.base_url().origin().ascii_serialization()
    }

    fn unreachable(&self, cause: &ureq::Error) -> Error {
        let (code, cause) = match cause {
            ureq::Error::Timeout(_) => (Code::Timeout, "it did not answer in time".into()),
            // That error's text has the signed URL.
            ureq::Error::BadUri(_) => (Code::Mirror, "its URL is not valid".into()),
            other => (Code::Mirror, other.to_string()),
        };
        let message = format!("cannot reach {}, in {ATTEMPTS} attempts: {cause}", self.server());
        Error::new(code, message, "Check the network and the endpoint, then run the command again.")
    }

    fn refusal(&self, action: &str, path: &str, reply: &Reply) -> Error {
        let name = reply.error_name();
        let is_full = reply.status == 507 || name.contains("Quota") || name.contains("Full");
        let hint = match (reply.status, name.as_str()) {
            _ if is_full => "Free some space in the bucket, or raise its quota.",
            (_, "RequestTimeTooSkewed") => "Set this machine's clock.",
            (_, "NoSuchBucket") => "Create the bucket, or check its name.",
            (300..=399, _) | (_, "AuthorizationQueryParametersError") => {
                "Set the bucket's region in AWS_REGION, or as `region` under [mirror]."
            }
            (401 | 403, _) => {
                "Check the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or under [mirror], what they allow, and this machine's clock."
            }
            (200, _) => "Check that the endpoint is an S3 server's.",
            _ => "Run the command again later.",
        };
        let (bucket, object, server) = (self.bucket.name(), self.object(path), self.server());
        let message = format!(
            "cannot {action} s3://{bucket}/{object}: {server} answered {} {name}",
            reply.status
        );
        Error::new(if is_full { Code::DiskFull } else { Code::Mirror }, message.trim_end(), hint)
    }
}

impl Reply {
    /// Such as `NoSuchKey`. The rest of the error may quote the request, and so is never shown.
    fn error_name(&self) -> String {
        let body = String::from_utf8_lossy(&self.body[..self.body.len().min(4096)]);
        regex!(r"<Code>(\w{1,60})</Code>")
            .captures(&body)
            .map(|parts| parts[1].into())
            .unwrap_or_default()
    }

    fn is_passing_failure(&self) -> bool {
        matches!(self.status, 408 | 429 | 500 | 502..=504)
            || (self.status == 400 && self.error_name() == "RequestTimeout")
    }
}

impl Storage for Bucket {
    fn list(&self, dir: &str) -> Result<Vec<(String, u64)>> {
        let mut files = Vec::new();
        let mut tokens = HashSet::new();
        let mut token = None;
        loop {
            let mut action = self.bucket.list_objects_v2(Some(&self.credentials));
            action.with_prefix(self.object(dir));
            action.query_mut().remove("encoding-type");
            if let Some(token) = token {
                action.with_continuation_token(token);
            }
            let reply = self.send(Request::get(action.sign(SIGNATURE_LIFE).as_str()), &[])?;
            let page: Option<Page> = quick_xml::de::from_reader(reply.body.as_slice()).ok();
            let Some(page) = page.filter(|_| reply.status == 200) else {
                return Err(self.refusal("list", dir, &reply));
            };
            for ListedFile { key, size } in page.contents {
                files.extend(key.strip_prefix(&self.prefix).map(|path| (path.into(), size)));
            }
            token = page.next_continuation_token;
            match &token {
                _ if !page.is_truncated => return Ok(files),
                Some(token) if tokens.insert(token.clone()) => {}
                _ => {
                    let message = format!("{} gave only a part of a listing", self.server());
                    return Err(Error::new(Code::Mirror, message, "Run the command again later."));
                }
            }
        }
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let object = self.object(path);
        let url = self.bucket.get_object(Some(&self.credentials), &object).sign(SIGNATURE_LIFE);
        match self.send(Request::get(url.as_str()), &[])? {
            Reply { status: 200, body } => Ok(Some(body)),
            reply if reply.status == 404 && reply.error_name() != "NoSuchBucket" => Ok(None),
            reply => Err(self.refusal("read", path, &reply)),
        }
    }

    fn write(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.put(path, bytes, false)
    }

    fn create(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.put(path, bytes, true)
    }

    fn delete(&self, path: &str) -> Result<()> {
        let object = self.object(path);
        let url = self.bucket.delete_object(Some(&self.credentials), &object).sign(SIGNATURE_LIFE);
        match self.send(Request::delete(url.as_str()), &[])? {
            Reply { status: 200..300 | 404, .. } => Ok(()),
            reply => Err(self.refusal("delete", path, &reply)),
        }
    }

    fn is_remote(&self) -> bool {
        true
    }
}
