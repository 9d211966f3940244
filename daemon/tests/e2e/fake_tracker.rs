//! Imitates GitHub, Jira and Linear on loopback, including their quirks. A page holds two tickets.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

pub const PROVIDERS: [&str; 3] = ["github", "jira", "linear"];
const PAGE: usize = 2;

#[derive(Clone, Default)]
pub struct Issue {
    pub title: String,
    /// Markdown, or for Jira its document format.
    pub body: Value,
    pub labels: Vec<String>,
    /// The state that it was closed with.
    pub closed: Option<String>,
    pub comments: Vec<Value>,
    pub is_pull_request: bool,
    /// The real Jira is slow to add a new issue to its search. This one never adds it.
    is_unindexed: bool,
    uuid: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// The service's own way to say "wait this many seconds".
    Limit(i64),
    Down,
    /// It does what was asked, and never replies.
    Silence,
    /// A GraphQL error in a 200, or a 422.
    Refusal,
}

#[derive(Default)]
pub struct State {
    provider: &'static str,
    url: String,
    pub issues: Vec<Issue>,
    /// Each fault applies once, to the next request whose request line or body contains the text.
    pub faults: Vec<(&'static str, Fault)>,
    pub is_down: bool,
    pub drops_labels: bool,
    pub requests: Vec<Value>,
}

pub struct FakeTracker(Arc<Mutex<State>>);

struct Request {
    line: String,
    path: String,
    query: HashMap<String, String>,
    headers: HashMap<String, String>,
    body: Value,
}

type Reply = (u16, String, Value);

impl FakeTracker {
    /// Starts one, and points the sandbox at it.
    pub fn new(t: &mut Sandbox, provider: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let fake = Self(Arc::new(Mutex::new(State { provider, url, ..State::default() })));
        fake.configure(t, "60s");
        t.env.extend([
            ("GITHUB_TOKEN", "good"),
            ("JIRA_EMAIL", "a@example.com"),
            ("JIRA_API_TOKEN", "good"),
            ("LINEAR_API_KEY", "good"),
        ]);
        let state = fake.0.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(&state, stream));
            }
        });
        fake
    }

    pub fn configure(&self, t: &Sandbox, timeout: &str) {
        let State { provider, url, .. } = &*self.state();
        let project = if *provider == "github" { "o/r" } else { "CK" };
        t.configure(&format!(
            "[tracker]\nprovider = '{provider}'\nproject = '{project}'\n{provider}_url = '{url}'\ntimeout = '{timeout}'"
        ));
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// Adds an open ticket, and returns its id as people write it.
    pub fn open(&self, title: &str, body: &str) -> String {
        let mut state = self.state();
        let body = match state.provider {
            _ if body.is_empty() => Value::Null,
            "jira" => {
                json!({"type": "doc", "version": 1, "content": [{"type": "paragraph", "content": [{"type": "text", "text": body}]}]})
            }
            _ => json!(body),
        };
        state.issues.push(Issue { title: title.into(), body, ..Issue::default() });
        state.id(state.issues.len())
    }

    pub fn titles(&self) -> Vec<String> {
        self.state().issues.iter().map(|issue| issue.title.clone()).collect()
    }

    /// A text that occurs only in the request that creates a ticket.
    pub fn creating(&self) -> &'static str {
        if self.state().provider == "linear" { "issueCreate" } else { "\"labels\"" }
    }
}

/// With `CKPT_TRACKER_LOG`, the requests are kept for `scripts/integration` to check against the schemas.
impl Drop for FakeTracker {
    fn drop(&mut self) {
        if let Some(dir) = std::env::var_os("CKPT_TRACKER_LOG") {
            let state = self.state();
            let file = std::path::Path::new(&dir).join(format!(
                "{}-{}.json",
                state.provider,
                fastrand::u64(..)
            ));
            std::fs::write(file, json!(state.requests).to_string()).unwrap();
        }
    }
}

fn serve(state: &Mutex<State>, mut stream: TcpStream) -> Option<()> {
    let mut reader = BufReader::new(stream.try_clone().ok()?);
    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = lines.next()?.strip_suffix(" HTTP/1.1")?.to_owned();
    let headers: HashMap<_, _> = lines
        .filter_map(|line| {
            line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        })
        .collect();
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let (path, query) = line.split_once('?').unwrap_or((&line, ""));
    let query = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .map(|(a, b)| (a.into(), b.into()))
        .collect();
    let request = Request {
        path: path.into(),
        query,
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
        line,
    };
    let reply = state.lock().answer(&request);
    let Some((status, headers, body)) = reply else { return reader.read(&mut [0]).ok().map(drop) };
    let body = if status == 204 { String::new() } else { body.to_string() };
    write!(
        stream,
        "HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}content-length: {}\r\n\r\n{body}",
        body.len()
    )
    .ok()
}

fn ok(status: u16, body: Value) -> Reply {
    (status, String::new(), body)
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap().into()).collect()
}

impl State {
    fn id(&self, number: usize) -> String {
        if self.provider == "github" { format!("#{number}") } else { format!("CK-{number}") }
    }

    fn answer(&mut self, request: &Request) -> Option<Reply> {
        self.requests.push(json!({"line": request.line, "body": request.body}));
        let whole = format!("{} {}", request.line, request.body);
        let at = self.faults.iter().position(|(text, _)| whole.contains(text));
        let fault = at.map(|at| self.faults.remove(at).1).or(self.is_down.then_some(Fault::Down));
        let reset = |wait| chrono::Utc::now() + chrono::TimeDelta::seconds(wait);
        let reply = match (fault, self.provider) {
            (Some(Fault::Down), _) => ok(503, json!("<html>")),
            (Some(Fault::Refusal), "linear") => {
                ok(200, json!({"data": null, "errors": [{"message": "no way"}]}))
            }
            (Some(Fault::Refusal), _) => ok(422, json!({"message": "no way"})),
            (Some(Fault::Limit(wait)), "github") => (
                403,
                format!(
                    "x-ratelimit-remaining: 0\r\nx-ratelimit-reset: {}\r\n",
                    reset(wait).timestamp()
                ),
                json!({}),
            ),
            (Some(Fault::Limit(0)), "jira") => (429, "retry-after: 0\r\n".into(), json!({})),
            (Some(Fault::Limit(wait)), "jira") => {
                (429, format!("x-ratelimit-reset: {}\r\n", reset(wait).to_rfc3339()), json!({}))
            }
            (Some(Fault::Limit(wait)), _) => (
                400,
                format!("x-ratelimit-requests-reset: {}\r\n", reset(wait).timestamp_millis()),
                json!({"errors": [{"message": "slow", "extensions": {"code": "RATELIMITED"}}]}),
            ),
            (_, "github") => self.github(request),
            (_, "jira") => self.jira(request),
            _ => self.linear(request),
        };
        (fault != Some(Fault::Silence)).then_some(reply)
    }

    /// The numbers on the page that starts at `from`, and where the next starts.
    fn page(
        &self,
        from: Option<&str>,
        wanted: impl Fn(&Issue) -> bool,
    ) -> (Vec<usize>, Option<String>) {
        let all: Vec<usize> =
            (1..=self.issues.len()).rev().filter(|n| wanted(&self.issues[n - 1])).collect();
        let from = from.map_or(0, |from| from.parse().unwrap());
        (
            all.iter().copied().skip(from).take(PAGE).collect(),
            (from + PAGE < all.len()).then(|| (from + PAGE).to_string()),
        )
    }

    fn github(&mut self, request: &Request) -> Reply {
        if request.headers["authorization"] != "Bearer good"
            || !request.headers.contains_key("user-agent")
        {
            return ok(401, json!({"message": "Bad credentials"}));
        }
        let (body, parts) = (&request.body, request.path.split([' ', '/']).collect::<Vec<_>>());
        let show = |state: &Self, n: usize| {
            let issue = &state.issues[n - 1];
            let labels: Vec<_> = issue.labels.iter().map(|name| json!({"name": name})).collect();
            let mut shown = json!({"number": n, "title": issue.title, "body": issue.body, "labels": labels, "html_url": format!("{}/{n}", state.url)});
            if issue.is_pull_request {
                shown["pull_request"] = json!({});
            }
            shown
        };
        let number = parts.get(6).map_or(0, |n| n.parse::<usize>().unwrap() - 1);
        match (parts[0], &parts[2..]) {
            (_, ["repos", "o", "old", ..]) => (
                301,
                format!(
                    "location: {}\r\n",
                    request.line.split(' ').nth(1).unwrap().replace("/old", "/r")
                ),
                json!({}),
            ),
            ("GET", ["repos", "o", "r", "issues"]) => {
                let state = &request.query["state"];
                let (page, next) = self
                    .page(request.query.get("page").map(String::as_str), |issue| {
                        state == "all" || issue.closed.is_none()
                    });
                let link = next.map(|next| {
                    format!(
                        "link: <{}/repos/o/r/issues?state={state}&page={next}>; rel=\"next\"\r\n",
                        self.url
                    )
                });
                (200, link.unwrap_or_default(), page.into_iter().map(|n| show(self, n)).collect())
            }
            ("POST", ["repos", "o", "r", "issues"]) => {
                let labels = if self.drops_labels { Vec::new() } else { texts(&body["labels"]) };
                self.issues.push(Issue {
                    title: body["title"].as_str().unwrap().into(),
                    body: body["body"].clone(),
                    labels,
                    ..Issue::default()
                });
                ok(201, show(self, self.issues.len()))
            }
            ("GET", [.., "comments"]) => ok(200, json!(self.issues[number].comments)),
            ("POST", [.., "comments"]) => {
                self.issues[number].comments.push(body.clone());
                ok(201, json!({}))
            }
            ("PATCH", _) if body["state"] == "closed" => {
                self.issues[number].closed = body["state_reason"].as_str().map(String::from);
                ok(200, json!({}))
            }
            _ => ok(404, json!({"message": "Not Found"})),
        }
    }

    fn jira(&mut self, request: &Request) -> Reply {
        let (body, parts) = (&request.body, request.path.split([' ', '/']).collect::<Vec<_>>());
        let is_known = request.headers["authorization"] == "Basic YUBleGFtcGxlLmNvbTpnb29k";
        let show = |state: &Self, n: usize| json!({"key": state.id(n), "fields": {"summary": state.issues[n - 1].title, "description": state.issues[n - 1].body}});
        let number = parts
            .get(6)
            .and_then(|key| key.strip_prefix("CK-")?.parse::<usize>().ok())
            .unwrap_or(0);
        match (parts[0], &parts[5..]) {
            ("POST", ["search", "jql"]) if !is_known => {
                ok(200, json!({"issues": [], "isLast": true}))
            }
            _ if !is_known => ok(401, Value::Null),
            ("GET", ["myself"]) => ok(200, json!({})),
            ("POST", ["search", "jql"]) if body["fields"].is_array() => {
                let only_open = body["jql"].as_str().unwrap().contains("statusCategory != Done");
                let (page, next) = self.page(body["nextPageToken"].as_str(), |issue| {
                    !issue.is_unindexed && (!only_open || issue.closed.is_none())
                });
                ok(
                    200,
                    json!({"issues": page.into_iter().map(|n| show(self, n)).collect::<Vec<_>>(), "nextPageToken": next}),
                )
            }
            ("POST", ["issue"]) if body["fields"]["description"]["type"] == "doc" => {
                let fields = &body["fields"];
                let (title, labels) =
                    (fields["summary"].as_str().unwrap().into(), texts(&fields["labels"]));
                self.issues.push(Issue {
                    title,
                    body: fields["description"].clone(),
                    labels,
                    is_unindexed: true,
                    ..Issue::default()
                });
                ok(201, json!({"key": self.id(self.issues.len())}))
            }
            (_, ["issue", ..]) if number == 0 || number > self.issues.len() => {
                ok(404, json!({"errorMessages": ["No such issue"]}))
            }
            ("GET", ["issue", _]) => ok(200, show(self, number)),
            ("GET", [.., "comment"]) => ok(
                200,
                json!({"comments": self.issues[number - 1].comments, "total": self.issues[number - 1].comments.len()}),
            ),
            ("POST", [.., "comment"]) => {
                self.issues[number - 1].comments.push(body.clone());
                ok(201, json!({}))
            }
            ("GET", [.., "transitions"]) => {
                let step = |name, category| json!({"id": name, "name": "Go", "to": {"name": name, "statusCategory": {"key": category}}});
                ok(
                    200,
                    json!({"transitions": [step("Review", "indeterminate"), step("Won't Do", "done"), step("completed", "done")]}),
                )
            }
            ("POST", [.., "transitions"]) => {
                self.issues[number - 1].closed =
                    body["transition"]["id"].as_str().map(String::from);
                ok(204, Value::Null)
            }
            _ => ok(410, json!({"errorMessages": ["Gone"]})),
        }
    }

    fn linear(&mut self, request: &Request) -> Reply {
        if request.headers["authorization"] != "good" {
            return ok(
                400,
                json!({"errors": [{"message": "no", "extensions": {"code": "AUTHENTICATION_ERROR"}}]}),
            );
        }
        let (query, variables) =
            (request.body["query"].as_str().unwrap(), &request.body["variables"]);
        let (input, field) =
            (&variables["input"], query.split(['{', '(']).map(str::trim).nth(2).unwrap());
        let show = |state: &Self, n: usize| json!({"identifier": state.id(n), "title": state.issues[n - 1].title, "description": state.issues[n - 1].body, "url": format!("{}/{n}", state.url)});
        let index = |id: &Value| id.as_str().unwrap()[3..].parse::<usize>().unwrap() - 1;
        let data = match field {
            "issues" => {
                let wanted = |issue: &Issue| {
                    variables["id"].as_str().map_or(issue.closed.is_none(), |id| id == issue.uuid)
                };
                let (page, next) = self.page(variables["after"].as_str(), wanted);
                json!({"nodes": page.into_iter().map(|n| show(self, n)).collect::<Vec<_>>(), "pageInfo": {"hasNextPage": next.is_some(), "endCursor": next}})
            }
            "teams" => json!({"nodes": [{"id": "team"}]}),
            "workflowStates" => json!({"nodes": [{"id": "completed", "name": "Shipped"}]}),
            "issueLabels" if variables["name"] == "follow-up" => {
                json!({"nodes": [{"id": "theirs", "team": {"id": "other"}}, {"id": "follow-up", "team": null}]})
            }
            "issueLabels" => json!({"nodes": []}),
            "issueLabelCreate" => json!({"success": true, "issueLabel": {"id": input["name"]}}),
            "comments" => {
                let all = self.issues.iter().flat_map(|issue| &issue.comments);
                json!({"nodes": all.filter(|comment| comment["id"] == variables["id"]).collect::<Vec<_>>()})
            }
            "issueCreate" => {
                let (title, uuid) =
                    (input["title"].as_str().unwrap().into(), input["id"].as_str().unwrap().into());
                self.issues.push(Issue {
                    title,
                    uuid,
                    body: input["description"].clone(),
                    labels: texts(&input["labelIds"]),
                    ..Issue::default()
                });
                json!({"success": true, "issue": show(self, self.issues.len())})
            }
            "commentCreate" => {
                self.issues[index(&input["issueId"])].comments.push(input.clone());
                json!({"success": true})
            }
            "issueUpdate" => {
                self.issues[index(&variables["id"])].closed =
                    input["stateId"].as_str().map(String::from);
                json!({"success": true})
            }
            other => panic!("no field {other}"),
        };
        ok(200, json!({"data": {field: data}}))
    }
}
