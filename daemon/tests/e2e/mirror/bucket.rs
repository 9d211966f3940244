//! A mirror in a bucket that is slow, busy or full, and a push that is killed.

use std::process::Stdio;

use super::fake_s3::{FakeS3, Fault, URL};
use crate::hooks::bash_call;
use crate::sandbox::{Sandbox, assert_says, wait_for};

fn joined(s3: &FakeS3, t: Sandbox) -> Sandbox {
    s3.configure(&t, "60s");
    t.join(URL);
    t
}

#[test]
fn a_failure_that_passes_is_retried_and_listings_are_paged() {
    let s3 = FakeS3::start();
    let t = joined(&s3, Sandbox::watched());
    let mut faults = vec![
        None,
        Some(Fault::Refusal(503, "SlowDown")),
        None,
        Some(Fault::Refusal(500, "InternalError")),
    ];
    s3.set_fault(move |method| (method == "PUT").then(|| faults.pop()).flatten().flatten());
    t.sh("for n in 1 2 3; do echo $n >a; ckptctl mirror push; done");
    assert!(s3.state().files.len() > 10);

    let desktop = joined(&s3, Sandbox::empty());
    let mut faults = vec![Fault::CutOff];
    s3.set_fault(move |_| faults.pop());
    desktop.sh("ckptctl mirror clone repo .; ckptctl mirror check");
    assert_eq!(desktop.files(), t.files());
}

#[test]
fn a_failure_that_lasts_gets_a_clear_error_and_the_next_push_finishes_the_job() {
    let s3 = FakeS3::start();
    let t = joined(&s3, Sandbox::watched());
    s3.configure(&t, "200ms");
    for (fault, phrases) in [
        (Fault::Refusal(503, "SlowDown"), ["503 SlowDown", "again later"]),
        (Fault::Refusal(403, "SignatureDoesNotMatch"), ["403", "Check the keys"]),
        (Fault::Refusal(403, "QuotaExceeded"), ["QuotaExceeded", "Free some space"]),
        (Fault::Silence, ["did not answer in time", "4 attempts"]),
    ] {
        s3.set_fault(move |method| (method == "PUT").then_some(fault));
        let said = t.fails("ckptctl mirror push");
        assert_says(&said, &phrases);
        assert!(!said.contains("made-up") && !said.contains("X-Amz") && s3.state().requests < 20);
    }
    s3.configure(&t, "60s");
    s3.set_fault(|_| None);
    t.sh("ckptctl mirror push; ckptctl mirror check");
    let desktop = joined(&s3, Sandbox::empty());
    desktop.sh("ckptctl mirror clone repo .");
    assert_eq!(desktop.files(), t.files());
}

/// Kills a push once the bucket has carried out its `n`th change. Returns false if it made fewer.
fn kill_push_after(t: &Sandbox, s3: &FakeS3, n: usize, meanwhile: impl FnOnce()) -> bool {
    let mut changes = 0;
    s3.set_fault(move |method| {
        changes += usize::from(method != "GET");
        (changes == n).then_some(Fault::Silence)
    });
    let mut push =
        t.command("ckptctl").args(["mirror", "push"]).stdout(Stdio::null()).spawn().unwrap();
    wait_for("the push", || s3.state().silences > 0 || push.try_wait().unwrap().is_some());
    let was_stopped = s3.state().silences > 0;
    meanwhile();
    push.kill().and_then(|()| push.wait()).unwrap();
    s3.set_fault(|_| None);
    was_stopped
}

#[test]
fn a_push_that_is_killed_at_any_point_leaves_a_readable_mirror() {
    let s3 = FakeS3::start();
    let (t, desktop) = (joined(&s3, Sandbox::watched()), joined(&s3, Sandbox::empty()));
    let mut kills = 0;
    loop {
        // After a purge, a push takes every kind of step: it writes, replaces and deletes.
        t.sh(&format!(
            "echo old{kills} >a; echo x >key; ckptctl mirror push
            rm key; echo new{kills} >a; ckptctl purge key --yes"
        ));
        if !kill_push_after(&t, &s3, kills + 1, || ()) {
            break;
        }
        let clone = |dir: &str| {
            desktop.sh(&format!("ckptctl mirror clone repo {dir}{kills} >&2; cat {dir}{kills}/a"))
        };
        assert!([format!("old{kills}\n"), format!("new{kills}\n")].contains(&clone("torn")));
        t.sh("ckptctl mirror push; ckptctl mirror check");
        assert_eq!(clone("finished"), format!("new{kills}\n"));
        kills += 1;
    }
    assert!(kills >= 6, "{kills}");
    assert!(s3.state().files.len() < 12);
}

#[test]
fn saves_hooks_and_prunes_go_on_while_a_push_waits() {
    let s3 = FakeS3::start();
    let t = joined(&s3, Sandbox::watched());
    assert!(kill_push_after(&t, &s3, 1, || {
        t.sh("echo precious >a");
        t.claude("s", "PreToolUse", bash_call("git reset --hard"));
        assert_eq!(t.sh("ckptctl cat pre-refactor a"), "precious\n");
        t.sh("save; ckptctl prune --yes");
    }));
}
