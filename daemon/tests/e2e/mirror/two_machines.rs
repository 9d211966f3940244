//! Work goes from one machine to another, and back.

use super::GIT_FACTS;
use crate::sandbox::{Sandbox, assert_says, strings};

fn pair() -> (Sandbox, Sandbox) {
    let laptop = Sandbox::laptop();
    laptop.sh("ckptctl mirror push");
    let desktop = laptop.cloned_to("desktop");
    (laptop, desktop)
}

/// Types the commands that `resume` gives for going on from another machine's work.
#[track_caller]
fn follow_resume(t: &Sandbox, machine: &str) {
    let said = t.attempt("ckptctl resume 2>&1").1;
    assert_says(&said, &[&format!("{machine} has newer work"), "  ckptctl mirror pull"]);
    for command in said.lines().filter(|line| line.starts_with("  ckptctl ")) {
        let consent = if command.contains("restore") { "--yes" } else { "" };
        t.sh(&format!("{command} {consent}"));
    }
    assert!(!t.attempt("ckptctl resume 2>&1").1.contains("newer work"));
}

#[test]
fn work_goes_there_and_back_by_the_commands_that_resume_gives() {
    let (laptop, desktop) = pair();
    desktop.sh("ckptctl mirror push");
    assert!(!laptop.attempt("ckptctl resume 2>&1").1.contains("newer work"));

    desktop.sh("echo 2 >a; git commit -qam two; echo staged >b; git add b; echo new >c; ckptctl mirror push");
    follow_resume(&laptop, "desktop");
    assert_eq!((laptop.files(), laptop.sh(GIT_FACTS)), (desktop.files(), desktop.sh(GIT_FACTS)));

    laptop.sh("git checkout -qb side; git commit -qm three; rm c; ckptctl mirror push");
    follow_resume(&desktop, "laptop");
    assert_eq!((desktop.files(), desktop.sh(GIT_FACTS)), (laptop.files(), laptop.sh(GIT_FACTS)));
    for t in [laptop, desktop] {
        t.sh("ckptctl prune --yes; ckptctl check --deep");
    }
}

#[test]
fn a_pull_changes_no_file_and_is_never_latest_and_its_restore_can_be_undone() {
    let (laptop, desktop) = pair();
    desktop.sh("echo theirs >a; save theirs; ckptctl mirror push");
    laptop.sh("echo mine >a; save mine");
    let before = (laptop.files(), laptop.sh(GIT_FACTS));

    assert_says(&laptop.sh("ckptctl mirror pull"), &["from desktop", "list --machine desktop"]);
    assert_eq!((laptop.files(), laptop.sh(GIT_FACTS)), before);
    assert_eq!(laptop.json("show latest")["name"], "mine");
    assert_says(&laptop.sh("ckptctl list --machine desktop"), &["theirs"]);
    assert_says(&laptop.sh("ckptctl mirror pull"), &["Nothing new from desktop"]);

    assert_eq!(laptop.sh("restore theirs >/dev/null; cat a"), "theirs\n");
    assert_eq!(laptop.sh("undo >/dev/null; cat a"), "mine\n");
}

#[test]
fn two_machines_that_push_at_once_with_clocks_that_disagree_lose_nothing() {
    let (laptop, desktop) = pair();
    laptop.move_clock(-2);
    desktop.move_clock(2);
    std::thread::scope(|threads| {
        for (t, name) in [(&laptop, "laptop"), (&desktop, "desktop")] {
            let rounds = format!(
                "for n in 1 2 3 4; do echo {name}$n >a; save {name}$n; ckptctl mirror push; ckptctl mirror pull; done"
            );
            threads.spawn(move || t.sh(&rounds));
        }
    });
    for t in [&laptop, &desktop] {
        t.sh("ckptctl mirror pull; ckptctl mirror check; ckptctl check --deep");
        for name in ["laptop", "desktop"]
            .map(|name| (1..=4).map(move |n| format!("{name}{n}")))
            .into_iter()
            .flatten()
        {
            assert_eq!(t.sh(&format!("ckptctl cat {name} a")).trim(), name);
        }
    }
    assert_eq!(laptop.json("show latest")["name"], "laptop4");
}

#[test]
fn two_clones_from_git_are_known_to_be_the_same_project() {
    let laptop = Sandbox::laptop();
    laptop.sh("git clone -q --bare . ../origin; git remote add origin $PWD/../origin; echo 2 >a; save theirs; ckptctl mirror push");
    let t = laptop.another_machine("desktop");
    t.sh(&format!(
        "git clone -q {}/../origin .; ckptctl mirror pull; restore theirs",
        laptop.repo.display()
    ));
    assert_eq!(t.read("a"), "2");

    t.sh("git init -q ../unrelated; cd ../unrelated; git commit -q --allow-empty -m other");
    assert_says(&t.sh("ckptctl -C ../unrelated mirror pull"), &["No other machine has pushed"]);
}

#[test]
fn what_was_pulled_and_then_deleted_or_purged_here_is_not_pulled_again() {
    let (laptop, desktop) = pair();
    desktop.sh("echo LEAKED >key; save leak; rm key; save unwanted; echo 2 >a; save last; ckptctl mirror push");
    laptop.sh("ckptctl mirror pull; ckptctl delete unwanted --yes; ckptctl purge key --yes");
    let ids = strings(&laptop.list().into(), "id");
    laptop.sh("ckptctl mirror pull");
    assert_eq!(strings(&laptop.list().into(), "id"), ids);
    assert!(!laptop.store_has("LEAKED"));
}

fn advice(t: &Sandbox) -> String {
    t.attempt("ckptctl resume 2>&1").1.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn work_on_both_machines_is_called_that_and_work_that_was_given_up_is_no_news() {
    let (laptop, desktop) = pair();
    desktop.sh("echo 2 >a; git commit -qam two; ckptctl mirror push");
    laptop.sh("echo x >scratch; ckptctl mirror push");
    for t in [&laptop, &desktop] {
        assert_says(&advice(t), &["have work that the other lacks", "restore -p", "would replace"]);
    }
    let cloned = laptop.another_machine("third").sh("ckptctl mirror clone repo .");
    assert_says(&cloned, &["as it was on laptop", "desktop has newer work"]);

    let restore = laptop.json("mirror pull")["newer_work"][0]["restore"].take();
    laptop.sh(&format!("{} --yes; ckptctl mirror push", restore.as_str().unwrap()));
    desktop.sh("echo 3 >a; git commit -qam three; ckptctl mirror push");
    assert!(!advice(&desktop).contains("laptop"));

    laptop.sh("undo; ckptctl mirror push");
    assert_says(&advice(&desktop), &["have work that the other lacks"]);
}

#[test]
fn work_is_still_news_to_a_third_machine_after_the_second_has_taken_it() {
    let (laptop, desktop) = pair();
    let third = laptop.cloned_to("third");
    laptop.sh("echo 2 >a; ckptctl mirror push");
    follow_resume(&desktop, "laptop");
    desktop.sh("ckptctl mirror push");
    follow_resume(&third, "laptop");
    assert_eq!(third.read("a"), "2");
}
