//! GitHub Issues, by its REST API.

use chrono::{SecondsFormat, TimeDelta};
use ckpt_api::{Result, regex};
use serde_json::{Value, json};
use ureq::http::Method;

use super::destination::Destination;
use super::document::Document;
use super::http::{Http, text};
use super::interface::{NewTicket, Ticket, Tracker, WriteId};

pub struct GitHub {
    http: Http,
    issues: String,
}

impl GitHub {
    pub fn new(to: &Destination, token: &str) -> Self {
        // No version is named: each one ends, and an Enterprise Server refuses those newer than
        // itself. GitHub then uses the oldest that it supports, and these fields are in all of them.
        let headers = vec![
            ("authorization", format!("Bearer {token}")),
            ("accept", "application/vnd.github+json".into()),
        ];
        let issues = format!("/repos/{}/issues", to.project);
        Self { http: Http::new(to, token, headers), issues }
    }

    fn list(&self, first: &str) -> Result<Vec<Value>> {
        self.http.all_pages(|next| {
            let reply = self.http.get(next.unwrap_or(first))?;
            let link = regex!(r#"<([^>]+)>;\s*rel="next""#)
                .captures(reply.header("link").unwrap_or_default());
            let next = link.map(|link| link[1].to_owned());
            Ok((reply.body, next))
        })
    }

    fn tickets(&self, query: &str) -> Result<Vec<Ticket>> {
        let all = self.list(&format!("{}?{query}&per_page=100", self.issues))?;
        Ok(all.iter().filter(|issue| issue["pull_request"].is_null()).filter_map(ticket).collect())
    }

    fn path_of(&self, ticket: &str) -> String {
        format!("{}/{}", self.issues, ticket.trim_start_matches('#'))
    }
}

fn ticket(issue: &Value) -> Option<Ticket> {
    Some(Ticket {
        ticket: format!("#{}", issue["number"].as_u64()?),
        title: text(&issue["title"]),
        url: text(&issue["html_url"]),
        body: text(&issue["body"]),
    })
}

/// A filter that starts a day before the first attempt, since GitHub's clock may differ from ours.
fn since(write_id: &WriteId) -> String {
    let day_before = write_id.first_tried - TimeDelta::days(1);
    format!("since={}", day_before.to_rfc3339_opts(SecondsFormat::Secs, true))
}

impl Tracker for GitHub {
    fn open_tickets(&self) -> Result<Vec<Ticket>> {
        self.tickets("state=open")
    }

    fn create(&self, new: &NewTicket<'_>) -> Result<(Ticket, Option<String>)> {
        let body = json!({"title": new.title, "body": new.body.markdown(), "labels": new.labels});
        let issue = self.http.write(Method::POST, &self.issues, &body)?;
        let created = ticket(&issue).ok_or_else(|| self.http.bad_reply("it names no issue"))?;
        let is_labelled =
            issue["labels"].as_array().is_some_and(|labels| labels.len() >= new.labels.len());
        let warning = format!(
            "GitHub dropped the labels of {}, as it does for a token that cannot push",
            created.ticket
        );
        Ok((created, (!is_labelled).then_some(warning)))
    }

    fn comment(&self, ticket: &str, body: &Document, _: &WriteId) -> Result<()> {
        let path = self.path_of(ticket) + "/comments";
        self.http.write(Method::POST, &path, &json!({"body": body.markdown()})).map(drop)
    }

    fn close(&self, ticket: &str) -> Result<()> {
        let body = json!({"state": "closed", "state_reason": "completed"});
        self.http.write(Method::PATCH, &self.path_of(ticket), &body).map(drop)
    }

    // This lists issues instead of searching, because GitHub's search index lags behind.
    fn find_created(&self, write_id: &WriteId) -> Result<Option<Ticket>> {
        let recent = self.tickets(&format!("state=all&{}", since(write_id)))?;
        Ok(recent.into_iter().find(|ticket| ticket.body.contains(&write_id.marker)))
    }

    fn has_comment(&self, ticket: &str, write_id: &WriteId) -> Result<bool> {
        let path = format!("{}/comments?{}&per_page=100", self.path_of(ticket), since(write_id));
        let comments = self.list(&path)?;
        Ok(comments.iter().any(|comment| text(&comment["body"]).contains(&write_id.marker)))
    }
}
