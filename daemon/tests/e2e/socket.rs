//! The socket, as an editor uses it.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_says, strings};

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
        let error = &reply.1["error"];
        assert_eq!((reply.0, error["code"].as_str()), (status, Some(code)), "{line} {body:.80}");
        assert!(error["message"].is_string() && error["hint"].is_string());
    }
    assert_eq!((t.read("a"), t.list().len()), ("2".into(), 1));
}

#[test]
fn every_route_refuses_what_it_does_not_understand() {
    let t = Sandbox::watched();
    let description = t.http("GET /v1/openapi.json", "").1;
    let mut routes = vec![("GET /v1/openapi.json".to_owned(), json!({}))];
    for (path, methods) in description["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            routes.push((format!("{} {path}", method.to_uppercase()), operation.clone()));
        }
    }
    let assert_refused = |line: &str, body: &str, cause: &str| {
        let (status, reply) = t.http(line, body);
        assert_eq!(status, 400, "{line} {body}");
        assert_says(reply["error"]["message"].as_str().unwrap(), &[cause]);
    };
    for (route, operation) in routes {
        let mut body = match operation.pointer("/requestBody/content/application~1json/schema") {
            Some(schema) => example(&description, schema),
            None => json!({}),
        };
        assert_refused(&format!("{route}?dry_run=true"), &body.to_string(), "`dry_run`");
        for parameter in operation["parameters"].as_array().into_iter().flatten() {
            let key = parameter["name"].as_str().unwrap();
            assert_refused(&format!("{route}?{key}=1&{key}=1"), "", "twice");
        }
        body["misspelt"] = json!(true);
        if operation.pointer("/requestBody/content/application~1octet-stream").is_some() {
            assert_refused(&route, &body.to_string(), "not a series of frames");
            continue;
        }
        let line = match route.as_str() {
            "GET /v1/session" => format!("{route}?session=s"),
            "GET /v1/checkpoint" => format!("{route}?ref=latest"),
            _ => route,
        };
        assert_refused(&line, &body.to_string(), "`misspelt`");
        assert_refused(&line, r#"{"new": null, "new": null}"#, "duplicate");
    }
    assert_eq!(t.list().len(), 1);
}

/// The smallest value that fits a schema.
fn example(description: &Value, schema: &Value) -> Value {
    if let Some(reference) = schema["$ref"].as_str() {
        return example(description, description.pointer(&reference[1..]).unwrap());
    }
    if schema["oneOf"].is_array() {
        return example(description, &schema["oneOf"][0]);
    }
    if schema["enum"].is_array() {
        return schema["enum"][0].clone();
    }
    match schema["type"].as_str() {
        Some("string") => return json!("x"),
        Some("integer") => return json!(1),
        Some("boolean") => return json!(true),
        Some("array") => return json!([]),
        _ => {}
    }
    let mut fields = serde_json::Map::new();
    for part in schema["allOf"].as_array().into_iter().flatten() {
        fields.extend(example(description, part).as_object().unwrap().clone());
    }
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let is_required =
            schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        if is_required || name == "path" {
            let property = if name == "path" { &json!({"type": "string"}) } else { property };
            fields.insert(name.clone(), example(description, property));
        }
    }
    fields.into()
}

#[test]
fn a_misspelt_or_empty_path_object_restores_nothing() {
    let t = Sandbox::new();
    t.sh("save A; echo 2 >a");
    for path in [json!({"file": "b"}), json!({}), json!([])] {
        let error = t.post("restore", json!({"ref": "A", "paths": [path]})).unwrap_err();
        assert_eq!(error["code"], "bad-request");
    }
    assert_eq!(t.read("a"), "2");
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
fn the_stream_reports_checkpoints_and_ends_when_the_daemon_stops() {
    let t = Sandbox::watched();
    let mut lines = BufReader::new(t.send("GET /v1/stream", "")).lines().map(Result::unwrap);
    lines.find(|line| line.contains("listening")).unwrap();
    t.sh("save A; ckptctl delete A --yes; ckptctl daemon stop");
    let events: Vec<Value> =
        lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect();
    assert_eq!(strings(&events.clone().into(), "type"), ["checkpoint", "deleted"]);
    assert_eq!(events[0]["checkpoint"]["id"], events[1]["checkpoints"][0]);
}

#[test]
fn the_openapi_description_is_complete_and_the_manual_lists_every_route() {
    let t = Sandbox::new();
    t.sh("ckptctl daemon start");
    let description = t.http("GET /v1/openapi.json", "").1;
    let text = description.to_string();
    for reference in text.split("\"#/").skip(1).filter_map(|rest| rest.split('"').next()) {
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
