//! The socket, as an editor uses it.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, strings};

#[test]
fn a_malformed_request_gets_an_error_and_changes_nothing() {
    let t = Sandbox::new();
    t.sh("save A; echo 2 >a");
    let about_repo = |mut body: Value| {
        body["path"] = json!(t.repo);
        body.to_string()
    };
    let cases = [
        ("POST /v1/events", "{".into(), 400, "bad-request"),
        ("POST /v1/events", "[]".into(), 400, "bad-request"),
        ("POST /v1/events", about_repo(json!({"kind": "pre-restore-safety"})), 400, "bad-request"),
        (
            "POST /v1/events",
            json!({"path": "relative", "kind": "verified"}).to_string(),
            400,
            "bad-request",
        ),
        (
            "POST /v1/events",
            json!({"path_b64": "?", "kind": "verified"}).to_string(),
            400,
            "bad-request",
        ),
        ("POST /v1/checkpoints", about_repo(json!({"message": "x".repeat(70_000)})), 400, "limit"),
        ("POST /v1/checkpoints", " ".repeat(9 << 20), 413, "request-too-large"),
        ("POST /v1/restore", about_repo(json!({"ref": "A", "dryrun": true})), 400, "bad-request"),
        (
            "POST /v1/restore",
            about_repo(json!({"ref": "A", "paths": [{"path": "../x"}]})),
            400,
            "outside-repo",
        ),
        ("POST /v1/restore", about_repo(json!({"ref": "nothing"})), 404, "unknown-ref"),
        ("GET /v1/checkpoints", String::new(), 400, "bad-request"),
        ("GET /v1/checkpoints?all_repos=true&limit=many", String::new(), 400, "bad-request"),
        ("GET /v1/events", String::new(), 404, "no-such-route"),
        ("GET /v2/status", String::new(), 404, "no-such-route"),
    ];
    for (line, body, status, code) in cases {
        let reply = t.http(line, &body);
        assert_eq!(
            (reply.0, reply.1["error"]["code"].as_str()),
            (status, Some(code)),
            "{line} {:.80}",
            body
        );
        assert!(reply.1["error"]["message"].is_string() && reply.1["error"]["hint"].is_string());
    }
    assert_eq!((t.read("a"), t.list().len()), ("2".into(), 1));
}

#[test]
fn listings_come_in_pages() {
    let t = Sandbox::new();
    t.sh("save A; save B; save C");
    let page = |more: &str| {
        t.http(&format!("GET /v1/checkpoints?path={}&limit=2{more}", t.repo.display()), "").1
    };
    let first = page("");
    let second = page(&format!("&cursor={}", first["next"].as_str().unwrap()));
    assert_eq!(
        [strings(&first["checkpoints"], "name"), strings(&second["checkpoints"], "name")].concat(),
        ["C", "B", "A"]
    );
    assert!(second["next"].is_null());
}

#[test]
fn the_stream_tells_of_checkpoints_and_ends_with_the_daemon() {
    let t = Sandbox::new();
    t.sh("ckptctl watch");
    let mut lines = BufReader::new(t.send("GET /v1/stream", "")).lines().map(Result::unwrap);
    lines.find(|line| line.contains("listening")).unwrap();
    t.sh("save A; ckptctl delete A --yes; ckptctl daemon stop");
    let events: Vec<Value> =
        lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect();
    assert_eq!(strings(&events.clone().into(), "type"), ["checkpoint", "deleted"]);
    assert_eq!(events[0]["checkpoint"]["id"], events[1]["checkpoints"][0]);
}

#[test]
fn the_description_is_whole_and_the_manual_names_every_route() {
    let t = Sandbox::new();
    t.sh("ckptctl daemon start");
    let description = t.http("GET /v1/openapi.json", "").1;
    for reference in
        description.to_string().split("\"#/").skip(1).filter_map(|rest| rest.split('"').next())
    {
        assert!(
            description.pointer(&format!("/{reference}")).is_some(),
            "{reference} is not described"
        );
    }
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/socket.md")).unwrap();
    let paths = description["paths"].as_object().unwrap();
    assert!(paths.contains_key("/v1/events") && paths.contains_key("/v1/stream"));
    for (path, methods) in paths {
        for method in methods.as_object().unwrap().keys() {
            assert!(
                manual.contains(&format!("`{} {path}`", method.to_uppercase())),
                "{method} {path}"
            );
        }
    }
}
