//! Small limits and a moving clock. Whenever a checkpoint has gone, a rule must allow that.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use super::Model;
use crate::sandbox::Sandbox;

const MAX_AUTO: usize = 5;
const MAX_CHECKPOINTS: usize = 3;
const MAX_AGE: TimeDelta = TimeDelta::days(1);
/// Covers the checkpoints that come and go between two looks at the history.
const SLACK: TimeDelta = TimeDelta::minutes(5);

pub struct History {
    /// The checkpoints at the last look, newest first.
    seen: Vec<Value>,
    pub needed_by_sessions: HashSet<String>,
    pub has_small_cap: bool,
    clock: TimeDelta,
    furthest_clock: TimeDelta,
}

impl History {
    pub fn configured(t: &Sandbox, seed: u64) -> Self {
        let has_small_cap = seed % 3 == 2;
        t.configure(&format!(
            "retention.max_auto = {MAX_AUTO}\nretention.max_checkpoints = {MAX_CHECKPOINTS}
             retention.max_age = '1d'\nretention.max_store_size = '{}'\ntriggers.settle = '20ms'
             capture.watcher = '{}'",
            if has_small_cap { "300KiB" } else { "5GiB" },
            if seed % 4 == 1 { "walk" } else { "auto" }
        ));
        Self {
            seen: Vec::new(),
            needed_by_sessions: HashSet::new(),
            has_small_cap,
            clock: TimeDelta::zero(),
            furthest_clock: TimeDelta::zero(),
        }
    }

    /// If the rules do not allow pruning the checkpoint at `seen[n]`, returns the reason.
    fn why_it_must_be_kept(&self, n: usize, now: &[Value]) -> Option<&'static str> {
        let gone = &self.seen[n];
        let kind = &gone["kind"];
        let new = now.iter().filter(|one| self.seen.iter().all(|seen| seen["id"] != one["id"]));
        let newer: Vec<&Value> = new.chain(&self.seen[..n]).collect();
        let newer_of_kind = newer.iter().filter(|one| one["kind"] == *kind).count();
        if gone["pinned"] == true || kind == "manual" || newer_of_kind == 0 {
            return Some("it is always kept");
        }
        let refs_differ = |one: &Value| {
            one.get("refs").zip(gone.get("refs")).is_some_and(|(newer, older)| newer != older)
        };
        let replacement =
            newer.iter().rev().find(|one| one["tree"] != gone["tree"] || refs_differ(one));
        let age = replacement.map_or(TimeDelta::zero(), |replacement| {
            let at: DateTime<Utc> = replacement["created_at"].as_str().unwrap().parse().unwrap();
            Utc::now() + self.furthest_clock - at + SLACK
        });
        if age > MAX_AGE || (self.has_small_cap && age > TimeDelta::hours(1)) {
            return None;
        }
        if self.needed_by_sessions.contains(gone["id"].as_str().unwrap()) {
            return Some("a session needs it");
        }
        let other_autos =
            newer.iter().copied().chain(&self.seen[n + 1..]).filter(|one| one["kind"] == "auto");
        let is_over_limit = match kind == "auto" {
            true => other_autos.count() >= MAX_AUTO,
            false => newer_of_kind >= MAX_CHECKPOINTS,
        };
        (!is_over_limit).then_some("it is within every limit")
    }
}

/// A daemon without test hooks ignores the clock. It would never prune by age, and so pass untested.
pub fn assert_the_clock_can_move() {
    let t = Sandbox::watched();
    t.move_clock(10);
    let saved_at: DateTime<Utc> = t.json("save")["created_at"].as_str().unwrap().parse().unwrap();
    assert!(saved_at > Utc::now() + TimeDelta::days(9), "ckptd was built without test hooks");
}

impl Model {
    /// Newest first.
    pub fn checkpoints(&self) -> Vec<Value> {
        let query = format!("GET /v1/checkpoints?path={}&limit=1000", self.t.repo.display());
        self.t.http(&query, "").1["checkpoints"].as_array().unwrap().clone()
    }

    /// Adds a digest of git's refs, which no reply has, to each checkpoint that is still there.
    fn checkpoints_with_refs(&self) -> Vec<Value> {
        let mut checkpoints = self.checkpoints();
        let sql = "SELECT json_group_object(id, details ->> 'refs_digest') FROM checkpoints";
        let digests: Value = serde_json::from_str(&self.t.sql(sql)[0]).unwrap();
        for checkpoint in &mut checkpoints {
            if let Some(digest) = digests.get(checkpoint["id"].as_str().unwrap()) {
                checkpoint["refs"] = digest.clone();
            }
        }
        checkpoints
    }

    /// The daemon also prunes by itself, so this compares two listings instead of reading a plan.
    pub fn assert_pruned_by_the_rules(&mut self) {
        let now = self.checkpoints_with_refs();
        for (n, seen) in self.history.seen.iter().enumerate() {
            if now.iter().all(|kept| kept["id"] != seen["id"]) {
                assert_eq!(self.history.why_it_must_be_kept(n, &now), None, "{seen} is gone");
            }
        }
        self.history.seen = now;
    }

    pub fn prune(&mut self) {
        // A few named checkpoints, so that each kind passes its limit now and then.
        let kind = ["pre-deploy", "tests-passing"][self.random.usize(..2)];
        self.t.post("events", json!({"kind": kind})).unwrap();
        self.assert_pruned_by_the_rules();
        self.t.post("prune", json!({})).unwrap();
        self.assert_pruned_by_the_rules();
    }

    pub fn delete(&mut self, id: &str) {
        self.assert_pruned_by_the_rules();
        if self.t.post("delete", json!({"refs": [id]})).is_ok() {
            self.history.seen.retain(|seen| seen["id"] != id);
        }
    }

    pub fn pin_one(&mut self) {
        self.assert_pruned_by_the_rules();
        let n = self.random.usize(..1000) % self.history.seen.len();
        let request = json!({"ref": self.history.seen[n]["id"], "pinned": true});
        self.history.seen[n]["pinned"] = self.t.post("pin", request).is_ok().into();
    }

    pub fn move_clock(&mut self) {
        self.assert_pruned_by_the_rules();
        let history = &mut self.history;
        history.clock += TimeDelta::hours([-3, 2, 2, 10, 30][self.random.usize(..5)]);
        history.furthest_clock = history.furthest_clock.max(history.clock);
        self.t.move_clock_by_seconds(history.clock.num_seconds());
    }
}
