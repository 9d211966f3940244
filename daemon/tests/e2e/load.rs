//! Many repos, clients and files at once.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use crate::sandbox::{Sandbox, quick_or_long};

const MAX_MEMORY_MIB: u64 = 400;

#[test]
fn many_clients_and_repos_work_beside_a_busy_writer_and_a_stalled_reader() {
    let (repos, rounds) = (quick_or_long(8, 50), quick_or_long(3, 50));
    let t = Sandbox::watched();
    t.configure("retention.max_auto = 3\ntriggers.settle = '20ms'\ntriggers.settle_max = '100ms'");
    t.sh(&format!("for n in $(seq {repos}); do git init -q ../$n; ckptctl watch ../$n; done"));
    let (_stalled, is_over) = (t.send("GET /v1/stream", ""), AtomicBool::new(false));
    let client = |n: usize| {
        for round in 0..rounds {
            let dir = t.top.join((1 + (n + round) % repos).to_string());
            let file = format!("file{n}");
            let text = format!("{n}.{round}");
            let post = |route: &str, mut body: serde_json::Value| {
                body["path"] = json!(dir);
                let (status, reply) = t.http(&format!("POST /v1/{route}"), &body.to_string());
                assert_eq!(status, 200, "{route}: {reply}");
                reply
            };
            std::fs::write(dir.join(&file), &text).unwrap();
            let saved = post("checkpoints", json!({}));
            std::fs::write(dir.join(&file), "wrecked").unwrap();
            if n == 0 {
                t.sh("ckptctl prune --all-repos --yes");
            } else {
                post(if n.is_multiple_of(4) { "prune" } else { "checkpoints" }, json!({}));
            }
            post("restore", json!({"ref": saved["id"], "paths": [{"path": file}]}));
            assert_eq!(std::fs::read_to_string(dir.join(&file)).unwrap(), text);
        }
    };
    let outcomes = std::thread::scope(|threads| {
        threads.spawn(|| {
            (0..)
                .take_while(|_| !is_over.load(SeqCst))
                .for_each(|n: u64| std::fs::write(t.repo.join("restless"), n.to_string()).unwrap())
        });
        let git = threads.spawn(|| {
            while !is_over.load(SeqCst) {
                t.sh("echo $$ >a; git commit -qam more; git status -s; save");
            }
        });
        let clients: Vec<_> = (0..32).map(|n| threads.spawn(move || client(n))).collect();
        let outcomes: Vec<bool> = clients.into_iter().map(|client| client.join().is_ok()).collect();
        is_over.store(true, SeqCst);
        [outcomes, vec![git.join().is_ok()]].concat()
    });
    assert!(!outcomes.contains(&false) && !t.read("../ckpt/ckptd.log").contains("WARN"));
    println!(
        "figure: {repos} repos, {} requests from 32 clients, {} MiB at the peak",
        32 * 3 * rounds,
        t.peak_mib()
    );
    assert!(t.peak_mib() < MAX_MEMORY_MIB);
    t.sh("ckptctl check --deep; ckptctl daemon stop");
}

#[test]
fn a_reader_that_stalls_is_told_that_it_missed_events() {
    use std::io::BufRead;
    let t = Sandbox::watched();
    let mut lines =
        std::io::BufReader::new(t.send("GET /v1/stream", "")).lines().map(Result::unwrap);
    lines.find(|line| line.contains("listening")).unwrap();
    let id = t.post("checkpoints", json!({"message": "x".repeat(60_000)})).unwrap()["id"].take();
    (0..400).for_each(|_| drop(t.post("pin", json!({"ref": id, "pinned": true})).unwrap()));
    assert!(lines.any(|line| line == "event: lagged"));
}

#[test]
fn a_large_checkout_is_captured_exactly_and_git_never_fails() {
    let (t, files) = (Sandbox::new(), quick_or_long(2000, 50_000));
    t.configure("triggers.settle = '20ms'");
    for n in 0..files {
        let dir = t.repo.join(format!("d{}", n / 100));
        std::fs::create_dir_all(&dir).unwrap();
        std::fs::write(dir.join(n.to_string()), n.to_string()).unwrap();
    }
    t.sh("git checkout -qb large; git add .; git commit -qm large; git checkout -q main; ckptctl watch");
    for branch in ["large", "main", "large"] {
        t.sh(&format!("git checkout -q {branch}; save {branch}"));
        assert_eq!(t.json(&format!("show {branch}"))["tree"], t.json("save --rescan")["tree"]);
    }
    assert!(t.files_of("large") == t.files());
    println!("figure: checkouts of {files} files, {} MiB at the peak", t.peak_mib());
    assert!(t.peak_mib() < MAX_MEMORY_MIB);
}
