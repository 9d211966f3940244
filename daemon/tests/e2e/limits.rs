//! Past each stated limit: a clear refusal, from processes whose memory is capped.

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says};

/// Of data and stacks, in KiB. Most of it is stack that is never touched.
const CAP: &str = "ulimit -d 1200000;";

fn capped() -> Sandbox {
    let t = Sandbox::new();
    t.sh(&format!("{CAP} ckptctl watch"));
    t
}

#[test]
fn requests_and_notes() {
    let t = capped();
    assert_eq!(
        t.post("checkpoints", json!({"message": "x".repeat(9 << 20)})).unwrap_err()["code"],
        "request-too-large"
    );
    assert_eq!(
        t.post("checkpoints", json!({"message": "x".repeat(65 << 10)})).unwrap_err()["code"],
        "limit"
    );
    let nested = format!(r#"{{"tags": {}}}"#, "[".repeat(1 << 20));
    assert_eq!(t.http("POST /v1/checkpoints", &nested).0, 400);
    assert_says(&t.fails(&format!("{CAP} yes | ckptctl note write -")), &["over 512 KiB"]);
    for piece in ["> ", "- ", "[", "*a ", "# a\n"] {
        std::fs::write(
            t.top.join("note"),
            format!("# Task\nx\n# Next\nEdit a:1\n# Done\n{}", piece.repeat(50_000)),
        )
        .unwrap();
        t.sh("ckptctl note write ../note; ckptctl resume");
    }
    assert!(t.peak_mib() < 300);
}

#[test]
fn an_oversized_or_deeply_nested_hook_payload_still_gets_its_checkpoint() {
    let t = capped();
    let call = |command: String| {
        json!({"tool_name": "Bash", "tool_input": {"command": command}, "session_id": "s", "cwd": t.repo, "hook_event_name": "PreToolUse"}).to_string()
    };
    let nested =
        call("x".into()).replace("\"x\"", &format!("{}{}", "[".repeat(5000), "]".repeat(5000)));
    let todos = json!({"tool_name": "TodoWrite", "tool_input": {"todos": vec![json!({"content": "x".repeat(30_000)}); 300]}, "session_id": "s", "cwd": t.repo, "hook_event_name": "PostToolUse"});
    for (n, payload) in [
        call("x".repeat(40 << 20)),
        call("$(".repeat(30_000)),
        call("sh -c '".repeat(9000)),
        nested,
    ]
    .iter()
    .enumerate()
    {
        std::fs::write(t.top.join("payload"), payload).unwrap();
        t.sh(&format!("{CAP} echo {n} >a; ckptctl hook claude <../payload"));
        crate::sandbox::wait_for(&format!("checkpoint {n}"), || {
            t.sh("ckptctl cat latest a") == format!("{n}\n")
        });
    }
    t.hook_raw("claude", todos.to_string().as_bytes());
    assert!(t.peak_mib() < 300);
}

#[test]
fn reports_depth_and_files() {
    let t = capped();
    t.sh("echo '*.xml' >.gitignore; truncate -s 10G junit.xml; save");
    crate::sandbox::wait_for("the refusal", || {
        t.read("../ckpt/ckptd.log").contains("junit.xml is over 64 MiB")
    });
    std::fs::write(t.repo.join("junit.xml"), "<testsuite>".repeat(200_000)).unwrap();
    t.sh(&format!("mkdir -p {}; save deep", "d/".repeat(300)));
    assert_eq!(t.json("show deep")["skipped"][0]["reason"], "too-deep");
    t.sh("rm -r d; restore deep; ckptctl check --deep; rm -r d");

    t.configure("capture.max_files = 100");
    assert_says(
        &t.fails("seq 200 | xargs touch; save"),
        &["more than 100 files", "capture.max_files"],
    );
    t.sh("rm 1*; save");
    assert!(t.peak_mib() < 300);
}
