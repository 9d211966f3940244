//! Repos share a few threads and inotify instances.

#![cfg(target_os = "linux")]

use rustix::process::{Signal, kill_process};

use crate::sandbox::{Sandbox, wait_for};

fn watching(repos: usize) -> Sandbox {
    let t = Sandbox::watched();
    t.sh(&format!(
        "for n in $(seq {repos}); do mkdir ../$n; echo $n >../$n/a; ckptctl watch ../$n; done"
    ));
    t
}

#[test]
fn threads_and_instances_do_not_grow_with_the_number_of_repos() {
    let t = watching(40);
    let pid = t.pid().as_raw_nonzero();
    let count = |script: &str| t.sh(&format!("cd /proc/{pid}; {script}")).lines().count();
    assert!((1..=4).contains(&count("find fd -lname '*inotify*'")));
    // The pool for scans has a thread for each core.
    let cores = std::thread::available_parallelism().unwrap().get();
    wait_for("idle threads to end", || count("ls task") <= 22 + cores);

    t.configure("triggers.settle = '20ms'");
    t.sh("rm -r ../1?; for n in 2 20 40; do echo edited >../$n/a; done");
    for n in [2, 20, 40] {
        wait_for("the edit", || t.sh(&format!("ckptctl -C ../{n} cat latest a")) == "edited\n");
    }
}

#[test]
fn a_flood_in_one_repo_costs_the_others_no_edit() {
    let t = watching(6);
    let queue: usize = t.read("/proc/sys/fs/inotify/max_queued_events").parse().unwrap();
    let pid = t.pid();
    // The first flood fills a part of the shared queue, and the second overflows one.
    for (round, events) in [queue / 2, queue * 2].into_iter().enumerate() {
        kill_process(pid, Signal::STOP).unwrap();
        (0..events / 2).for_each(|n| std::fs::write(t.repo.join(["a", "b"][n % 2]), "").unwrap());
        t.sh(&format!(
            "for dir in . ../[0-9]; do mkdir $dir/{round}; echo new >$dir/{round}/x; done"
        ));
        kill_process(pid, Signal::CONT).unwrap();
        let saved = format!(
            "for dir in . ../[0-9]; do ckptctl -C $dir save >&2; ckptctl -C $dir cat latest {round}/x; done"
        );
        assert_eq!(t.sh(&saved), "new\n".repeat(7));
    }
}

#[test]
fn a_repo_inside_another_keeps_its_events_when_the_outer_one_is_unwatched() {
    let t = Sandbox::watched();
    t.sh("for n in 1 2; do mkdir ../$n; ckptctl watch ../$n; done
        git init -q inner; echo 1 >inner/x; save; ckptctl watch inner; ckptctl unwatch; echo 2 >inner/x");
    assert_eq!(t.sh("cd inner; save >&2; ckptctl cat latest x"), "2\n");
}
