//! Files of the mirror that are missing, cut short or altered, and transfers that are killed.

use std::fs;
use std::path::Path;

use crate::crashes::crash_at_every_step;
use crate::sandbox::{Sandbox, assert_says};

type Harm = fn(&Path);

const HARMS: [(Harm, &str); 3] = [
    (|file| fs::remove_file(file).unwrap(), "is missing"),
    (|file| fs::write(file, &fs::read(file).unwrap()[..40]).unwrap(), "is cut short"),
    (flip_a_bit, "has been altered"),
];

fn flip_a_bit(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    let near_the_end = bytes.len() - 5;
    bytes[near_the_end] ^= 1;
    fs::write(file, bytes).unwrap();
}

fn largest_pack(t: &Sandbox) -> std::path::PathBuf {
    t.mirror_files("packs/").into_iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap()
}

#[test]
fn check_names_what_a_damaged_pack_affects_and_the_next_push_repairs_it() {
    let t = Sandbox::laptop();
    t.sh("ckptctl mirror push; head -c 300K /dev/urandom >photo; ckptctl mirror push");
    let desktop = t.another_machine("desktop");
    for (n, (harm, fault)) in HARMS.into_iter().enumerate() {
        harm(&largest_pack(&t));
        for machine in [&desktop, &t] {
            let (status, said, _) = machine.attempt("ckptctl mirror check");
            assert_eq!(status, 1);
            assert_says(&said, &["laptop", fault, "photo, in 1 checkpoint", "mirror push"]);
        }
        let refusal = desktop.fails(&format!("ckptctl mirror clone repo whole{n}"));
        assert_says(&refusal, &[fault, "photo", "--partial"]);
        desktop.sh(&format!(
            "ckptctl mirror clone repo part{n} --partial; cd part{n}; test ! -e photo; test -e a"
        ));

        t.sh("ckptctl mirror push; ckptctl mirror check");
    }
    desktop.sh("ckptctl mirror clone repo repaired; ckptctl check --deep");
    assert_eq!(
        fs::read(desktop.repo.join("repaired/photo")).unwrap(),
        fs::read(t.repo.join("photo")).unwrap()
    );
}

#[test]
fn damage_to_any_one_file_is_found_and_repaired() {
    let t = Sandbox::laptop();
    t.sh("save A; ckptctl mirror push; for n in 1 2; do echo $n >a; ckptctl mirror push; done
        ckptctl daemon stop; cp -Rp ../mirror ../whole; cp -Rp $CKPT_HOME ../state");
    for (n, file) in t.mirror_files("").iter().enumerate() {
        HARMS[n % HARMS.len()].0(file);
        if file.ends_with("format") {
            fs::write(file, "ckpt").unwrap();
        }
        let (status, said, _) = t.attempt("ckptctl mirror check");
        assert!(status == 1 && said.contains("is damaged"), "{file:?}: {said}");
        t.sh("ckptctl mirror push; ckptctl mirror check");
        t.sh("ckptctl daemon stop; rm -r ../mirror $CKPT_HOME; cp -Rp ../whole ../mirror; cp -Rp ../state $CKPT_HOME");
    }
}

#[test]
fn a_clone_does_not_pass_an_older_push_off_as_the_last() {
    let t = Sandbox::laptop();
    t.sh("for n in 1 2 3; do echo $n >a; ckptctl mirror push; done");
    fs::remove_file(&t.mirror_files("-changes.age")[0]).unwrap();
    let desktop = t.another_machine("desktop");
    assert_says(&desktop.sh("ckptctl mirror status 2>&1"), &["latest pushes cannot be read"]);
    assert_says(&desktop.fails("ckptctl mirror clone repo ."), &["latest pushes", "--partial"]);
    assert_eq!(desktop.sh("ckptctl mirror clone repo . --partial >&2; cat a"), "1\n");
}

#[test]
fn one_copy_of_the_index_is_enough_and_a_strangers_files_are_left_alone() {
    let t = Sandbox::laptop();
    t.sh("ckptctl mirror push; for dir in ../mirror ../mirror/machines/*/*; do echo x >$dir/.DS_Store; done");
    flip_a_bit(&t.mirror_files("-copy.age")[0]);
    assert_eq!(t.cloned_to("desktop").files(), t.files());
    t.sh("echo 2 >a; ckptctl mirror push; ckptctl mirror check");
    assert_eq!(t.mirror_files(".DS_Store").len(), 3);
}

#[test]
fn a_damaged_store_leaves_the_mirrors_good_copy_in_place() {
    let t = Sandbox::laptop();
    t.sh("echo precious >a; echo x >key; save A; ckptctl mirror push; echo 2 >a; rm key; save B");
    t.damage("precious\n");
    t.sh("ckptctl purge key --yes; ckptctl mirror push");
    assert_eq!(t.cloned_to("desktop").sh("ckptctl cat A a"), "precious\n");
}

#[test]
fn a_pull_whose_daemon_is_killed_is_finished_by_the_next() {
    let laptop = Sandbox::laptop();
    laptop.sh("echo 2 >a; git commit -qam two; save theirs; ckptctl mirror push");
    let joined = laptop.another_machine("desktop");
    let prepare = |t: &Sandbox| {
        t.sh(&format!("save mine; cp -Rp {}/mirror $CKPT_HOME", joined.ckpt_home.display()));
    };
    let crashes = crash_at_every_step(prepare, "ckptctl mirror pull repo", |t, ()| {
        t.sh("ckptctl prune --yes; ckptctl mirror pull repo; restore theirs --head --force; git fsck");
        assert_eq!(t.files(), laptop.files());
    });
    assert!(crashes > 2);
}
