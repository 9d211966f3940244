//! Linear, by its GraphQL API. Values are passed as variables, never put into the query text.

use ckpt_api::{Code, Error, Result};
use serde_json::{Value, json};
use ureq::http::Method;

use super::destination::Destination;
use super::document::Document;
use super::http::{Effect, Http, items, text};
use super::interface::{NewTicket, Ticket, Tracker, WriteId, done_state};

const OPEN: &str = r#"query Open($team: String!, $after: String) {
  issues(first: 100, after: $after, filter: {team: {key: {eq: $team}}, state: {type: {nin: ["completed", "canceled", "duplicate"]}}}) {
    nodes { identifier title description url } pageInfo { hasNextPage endCursor } } }"#;
const TEAM: &str =
    "query Team($team: String!) { teams(filter: {key: {eq: $team}}) { nodes { id } } }";
const STATES: &str = r#"query States($team: String!) {
  workflowStates(filter: {team: {key: {eq: $team}}, type: {eq: "completed"}}) { nodes { id name } } }"#;
const LABELS: &str = "query Labels($name: String!) {
  issueLabels(first: 250, filter: {name: {eqIgnoreCase: $name}}) { nodes { id team { id } } } }";
const FIND_ISSUE: &str = "query FindIssue($id: ID!) {
  issues(includeArchived: true, filter: {id: {eq: $id}}) { nodes { identifier title description url } } }";
const FIND_COMMENT: &str =
    "query FindComment($id: ID!) { comments(filter: {id: {eq: $id}}) { nodes { id } } }";
const NEW_LABEL: &str = "mutation NewLabel($input: IssueLabelCreateInput!) {
  issueLabelCreate(input: $input) { success issueLabel { id } } }";
const NEW_ISSUE: &str = "mutation NewIssue($input: IssueCreateInput!) {
  issueCreate(input: $input) { success issue { identifier title url } } }";
const NEW_COMMENT: &str =
    "mutation NewComment($input: CommentCreateInput!) { commentCreate(input: $input) { success } }";
const CLOSE: &str = "mutation Close($id: String!, $input: IssueUpdateInput!) { issueUpdate(id: $id, input: $input) { success } }";

pub struct Linear {
    http: Http,
    to: Destination,
}

impl Linear {
    pub fn new(to: &Destination, key: &str) -> Self {
        // An API key is sent as it is, and an OAuth token as a bearer token.
        let authorization =
            if key.starts_with("lin_oauth_") { format!("Bearer {key}") } else { key.into() };
        Self { http: Http::new(to, key, vec![("authorization", authorization)]), to: to.clone() }
    }

    /// Returns the one field that the operation asks for.
    fn execute(&self, query: &str, variables: Value) -> Result<Value> {
        let effect = if query.starts_with("mutation") { Effect::Writes } else { Effect::Reads };
        let body = json!({"query": query, "variables": variables});
        let reply =
            self.http.require_success(self.http.send(effect, Method::POST, "", Some(&body))?)?;
        let field = reply.body["data"].as_object().and_then(|data| data.values().next());
        let has_errors = items(&reply.body["errors"]).next().is_some();
        match field {
            _ if has_errors => Err(self.http.rejection_error(&reply)),
            Some(field) if field["success"] == false => Err(self.http.rejection_error(&reply)),
            Some(field) if field.is_object() => Ok(field.clone()),
            _ => Err(self.http.bad_reply("it has no data")),
        }
    }

    fn nodes(&self, query: &str, variables: Value) -> Result<Vec<Value>> {
        let nodes = self.execute(query, variables)?["nodes"].as_array().cloned();
        nodes.ok_or_else(|| self.http.bad_reply("a list is missing"))
    }

    fn team(&self) -> Result<Value> {
        let teams = self.nodes(TEAM, json!({"team": self.to.project}))?;
        teams.first().map(|team| team["id"].clone()).ok_or_else(|| {
            let message = format!("Linear has no team {} that this key can see", self.to.project);
            Error::new(Code::Tracker, message, "Check `tracker.project` with `ckptctl config`.")
        })
    }

    /// The team's or the workspace's label of that name, which is made if there is none.
    fn label(&self, name: &str, team: &Value) -> Result<Value> {
        let known = self.nodes(LABELS, json!({"name": name}))?;
        let is_usable = |label: &&Value| label["team"].is_null() || label["team"]["id"] == *team;
        if let Some(label) = known.iter().find(is_usable) {
            return Ok(label["id"].clone());
        }
        let created = self.execute(NEW_LABEL, json!({"input": {"name": name, "teamId": team}}))?;
        Ok(created["issueLabel"]["id"].clone())
    }
}

fn ticket(issue: &Value) -> Option<Ticket> {
    Some(Ticket {
        ticket: issue["identifier"].as_str()?.into(),
        title: text(&issue["title"]),
        url: text(&issue["url"]),
        // Linear returns Markdown with backslashes added before punctuation.
        body: text(&issue["description"]).replace('\\', ""),
    })
}

impl Tracker for Linear {
    fn open_tickets(&self) -> Result<Vec<Ticket>> {
        let issues = self.http.all_pages(|after| {
            let page = self.execute(OPEN, json!({"team": self.to.project, "after": after}))?;
            let next = (page["pageInfo"]["hasNextPage"] == true)
                .then(|| text(&page["pageInfo"]["endCursor"]));
            Ok((page["nodes"].clone(), next))
        })?;
        // An empty list may also mean that the team does not exist, so check that.
        if issues.is_empty() {
            self.team()?;
        }
        Ok(issues.iter().filter_map(ticket).collect())
    }

    fn create(&self, new: &NewTicket<'_>) -> Result<(Ticket, Option<String>)> {
        let team = self.team()?;
        let mut labels = Vec::new();
        let mut warning = None;
        for name in new.labels {
            match self.label(name, &team) {
                Ok(id) => labels.push(id),
                Err(error) => warning = Some(format!("the label {name} was left off: {error}")),
            }
        }
        let input = json!({"id": new.write_id.uuid, "teamId": team, "title": new.title, "description": new.body.markdown(), "labelIds": labels});
        let created = ticket(&self.execute(NEW_ISSUE, json!({"input": input}))?["issue"]);
        Ok((created.ok_or_else(|| self.http.bad_reply("it names no issue"))?, warning))
    }

    fn comment(&self, ticket: &str, body: &Document, write_id: &WriteId) -> Result<()> {
        let input = json!({"id": write_id.uuid, "issueId": ticket, "body": body.markdown()});
        self.execute(NEW_COMMENT, json!({"input": input})).map(drop)
    }

    fn close(&self, ticket: &str) -> Result<()> {
        let states = self.nodes(STATES, json!({"team": self.to.project}))?;
        let named = states.iter().filter_map(|state| Some((state["name"].as_str()?, &state["id"])));
        let state = done_state(named, &self.to.settings.done_state, ticket)?;
        self.execute(CLOSE, json!({"id": ticket, "input": {"stateId": state}})).map(drop)
    }

    fn find_created(&self, write_id: &WriteId) -> Result<Option<Ticket>> {
        Ok(self.nodes(FIND_ISSUE, json!({"id": write_id.uuid}))?.first().and_then(ticket))
    }

    fn has_comment(&self, _: &str, write_id: &WriteId) -> Result<bool> {
        Ok(!self.nodes(FIND_COMMENT, json!({"id": write_id.uuid}))?.is_empty())
    }
}
