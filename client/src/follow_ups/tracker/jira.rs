//! Jira Cloud, by version 3 of its REST API.

use base64::Engine;
use ckpt_api::Result;
use serde_json::{Value, json};
use ureq::http::Method;

use super::destination::Destination;
use super::document::{Document, adf_text};
use super::http::{Effect, Http, MAX_PAGES, items, text};
use super::interface::{NewTicket, Ticket, Tracker, WriteId, done_state};

const API: &str = "/rest/api/3";
/// How many missing keys in a row end a scan. Deleted and hidden issues leave holes among the keys.
const MISSES_IN_A_ROW: u64 = 10;

pub struct Jira {
    http: Http,
    to: Destination,
}

impl Jira {
    pub fn new(to: &Destination, email: &str, token: &str) -> Self {
        let login = base64::engine::general_purpose::STANDARD.encode(format!("{email}:{token}"));
        let headers = vec![
            ("authorization", format!("Basic {login}")),
            ("accept", "application/json".into()),
        ];
        Self { http: Http::new(to, token, headers), to: to.clone() }
    }

    /// One page of the project's issues.
    fn search(&self, clauses: &str, token: Option<&str>) -> Result<(Value, Option<String>)> {
        let jql = format!("project = \"{}\" {clauses}", self.to.project);
        let mut body = json!({"jql": jql, "fields": ["summary", "description"], "maxResults": 100});
        if let Some(token) = token {
            body["nextPageToken"] = token.into();
        }
        let path = format!("{API}/search/jql");
        let reply = self.http.send(Effect::Reads, Method::POST, &path, Some(&body))?;
        if reply.header("x-seraph-loginreason").is_some_and(|reason| reason.contains("AUTHENTICAT"))
        {
            return Err(self.http.bad_token());
        }
        let mut page = self.http.require_success(reply)?.body;
        let next =
            page["nextPageToken"].as_str().filter(|_| page["isLast"] != true).map(String::from);
        let issues = page.get_mut("issues").map(Value::take).unwrap_or_default();
        // With an expired token Jira searches anonymously and finds nothing, so check the token.
        if issues.as_array().is_some_and(Vec::is_empty) && token.is_none() {
            self.http.get(&format!("{API}/myself"))?;
        }
        Ok((issues, next))
    }

    fn tickets(&self, clauses: &str) -> Result<Vec<Ticket>> {
        let issues = self.http.all_pages(|token| self.search(clauses, token))?;
        Ok(issues.iter().filter_map(|issue| self.ticket(issue)).collect())
    }

    fn ticket(&self, issue: &Value) -> Option<Ticket> {
        let key = issue["key"].as_str()?;
        // Scoped tokens use an API gateway, which has no web pages to link to.
        let is_site = !self.to.url.contains("/ex/jira/");
        let url =
            if is_site { format!("{}/browse/{key}", self.to.url) } else { text(&issue["self"]) };
        let body = adf_text(&issue["fields"]["description"]);
        Some(Ticket { ticket: key.into(), title: text(&issue["fields"]["summary"]), url, body })
    }

    /// Looks among the newest issues. Jira's search index lags behind, so the issues after the
    /// newest indexed one are fetched by key.
    fn find_unindexed(&self, marker: &str) -> Result<Option<Ticket>> {
        let (newest, _) = self.search("ORDER BY key DESC", None)?;
        let issues: Vec<Ticket> = items(&newest).filter_map(|issue| self.ticket(issue)).collect();
        if let Some(found) = issues.iter().find(|ticket| ticket.body.contains(marker)) {
            return Ok(Some(found.clone()));
        }
        let numbers =
            issues.iter().filter_map(|issue| issue.ticket.rsplit('-').next()?.parse::<u64>().ok());
        let mut last_seen = numbers.max().unwrap_or(0);
        for number in (last_seen + 1..).take(MAX_PAGES) {
            let path =
                format!("{API}/issue/{}-{number}?fields=summary,description", self.to.project);
            let reply = self.http.send(Effect::Reads, Method::GET, &path, None)?;
            if reply.status != 404 {
                last_seen = number;
                let ticket = self.ticket(&self.http.require_success(reply)?.body);
                if let Some(found) = ticket.filter(|ticket| ticket.body.contains(marker)) {
                    return Ok(Some(found));
                }
            } else if number - last_seen >= MISSES_IN_A_ROW {
                break;
            }
        }
        Ok(None)
    }
}

impl Tracker for Jira {
    fn open_tickets(&self) -> Result<Vec<Ticket>> {
        self.tickets("AND statusCategory != Done")
    }

    fn create(&self, new: &NewTicket<'_>) -> Result<(Ticket, Option<String>)> {
        let fields = json!({
            "project": {"key": self.to.project},
            "issuetype": {"name": self.to.settings.issue_type},
            "summary": new.title,
            "labels": new.labels,
            "description": new.body.adf(),
        });
        let body = json!({"fields": fields});
        let issue = self.http.write(Method::POST, &format!("{API}/issue"), &body)?;
        let created =
            self.ticket(&issue).ok_or_else(|| self.http.bad_reply("it names no issue"))?;
        Ok((Ticket { title: new.title.into(), ..created }, None))
    }

    fn comment(&self, ticket: &str, body: &Document, _: &WriteId) -> Result<()> {
        let path = format!("{API}/issue/{ticket}/comment");
        self.http.write(Method::POST, &path, &json!({"body": body.adf()})).map(drop)
    }

    fn close(&self, ticket: &str) -> Result<()> {
        let path = format!("{API}/issue/{ticket}/transitions");
        let offered = self.http.get(&path)?.body;
        let done = items(&offered["transitions"])
            .filter(|step| step["to"]["statusCategory"]["key"] == "done");
        let states = done.filter_map(|step| {
            Some((step["to"]["name"].as_str().or(step["name"].as_str())?, &step["id"]))
        });
        let id = done_state(states, &self.to.settings.done_state, ticket)?;
        self.http.write(Method::POST, &path, &json!({"transition": {"id": id}})).map(drop)
    }

    fn find_created(&self, write_id: &WriteId) -> Result<Option<Ticket>> {
        // The order matters: an issue that gets indexed between the two lookups is still found.
        if let Some(found) = self.find_unindexed(&write_id.marker)? {
            return Ok(Some(found));
        }
        let days = (chrono::Utc::now() - write_id.first_tried).num_days().max(0) + 2;
        let recent = self.tickets(&format!("AND created >= -{days}d"))?;
        Ok(recent.into_iter().find(|ticket| ticket.body.contains(&write_id.marker)))
    }

    fn has_comment(&self, ticket: &str, write_id: &WriteId) -> Result<bool> {
        let comments = self.http.all_pages(|start| {
            let start: u64 = start.and_then(|start| start.parse().ok()).unwrap_or(0);
            let path = format!("{API}/issue/{ticket}/comment?startAt={start}&maxResults=100");
            let page = self.http.get(&path)?.body;
            let end = start + items(&page["comments"]).count() as u64;
            let has_more = start < end && Some(end) < page["total"].as_u64();
            Ok((page["comments"].clone(), has_more.then(|| end.to_string())))
        })?;
        Ok(comments.iter().any(|comment| adf_text(&comment["body"]).contains(&write_id.marker)))
    }
}
