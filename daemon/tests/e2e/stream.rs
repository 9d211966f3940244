//! The stream of events: what it reports, its filter, and resuming it.

use std::io::{BufRead, BufReader, Write};

use serde_json::Value;

use crate::sandbox::{Sandbox, strings};

/// Returns once the daemon is listening for this reader.
fn follow(t: &Sandbox, query: &str, last_id: &str) -> impl Iterator<Item = Value> + use<> {
    let mut socket = t.connect();
    let head = format!("GET /v1/stream{query} HTTP/1.0\r\nlast-event-id: {last_id}\r\n\r\n");
    socket.write_all(head.as_bytes()).unwrap();
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
    lines.find(|line| line.contains("listening")).unwrap();
    lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
}

#[test]
fn every_change_is_an_event_with_an_id_and_its_repo() {
    let t = Sandbox::new();
    t.sh("mkdir ../other; ckptctl -C ../other watch");
    let events = follow(&t, &format!("?path={}/not/yet/watched", t.repo.display()), "");
    t.sh("save A; ckptctl -C ../other save; ckptctl pin A; ckptctl run -- true");
    t.claude_prompt("s", "Go");
    t.sh("ckptctl note write --task T --next 'Edit a:1'; echo 2 >a; restore A; save B
          ckptctl delete B --yes; ckptctl unwatch --forget --yes; ckptctl daemon stop");

    let events: Vec<Value> = events.collect();
    let types = strings(&events.clone().into(), "type");
    assert_eq!(types[..2], ["repo", "checkpoint"]);
    for wanted in ["updated", "test-run", "session", "note", "restored", "deleted", "lagged"] {
        assert!(types.contains(&wanted.into()), "{wanted} is not in {types:?}");
    }
    assert!(events.iter().any(|event| event["state"] == "unwatched"));
    assert!(events.iter().all(|event| event["repo"]["path"] == t.repo.to_str().unwrap()));
    assert!(events.is_sorted_by_key(|event| event["id"].as_u64().unwrap()));
}

#[test]
fn a_reader_resumes_where_it_was_unless_the_daemon_cannot_know() {
    let t = Sandbox::watched();
    let mut events = follow(&t, "", "");
    t.sh("save A; save B -m swordfish; save C");
    let id = events.next().unwrap()["id"].to_string();
    let missed = follow(&t, "", &id).take(2).map(|event| event["checkpoint"]["name"].clone());
    assert_eq!(missed.collect::<Vec<_>>(), ["B", "C"]);

    for change in ["ckptctl purge --text swordfish --yes", "ckptctl daemon restart"] {
        t.sh(change);
        assert_eq!(follow(&t, "", &id).next().unwrap()["type"], "lagged", "{change}");
    }
}
