//! Every release must read the mirrors of earlier releases.
//!
//! `tests/fixtures/mirrors/` has one for each format. Never edit one. To add the current format:
//! `cargo test --workspace -- --ignored record_this_release`.

use std::fs;
use std::path::{Path, PathBuf};

use super::GIT_FACTS;
use crate::rewind::SESSION;
use crate::sandbox::Sandbox;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/mirrors")
}

/// What a repo has, in words that do not depend on where it is or on the release.
fn facts(t: &Sandbox) -> String {
    let mut files = t.files();
    files.retain(|path, _| !path.starts_with(".ai-session"));
    let history = "ckptctl cat first a; ckptctl cat first text | cksum
        ckptctl resume | grep -o 'Port the parser' | head -1
        ckptctl sessions | grep -o claude";
    format!("{files:#?}\n{}{}", t.sh(GIT_FACTS), t.sh(history))
}

#[test]
fn the_mirror_of_every_release_can_be_cloned() {
    let mut checked = 0;
    for fixture in fixtures().read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let t = Sandbox::empty();
        t.configure("retention.max_age = '100years'");
        t.sh(&format!("cp -R '{}/mirror' ../mirror", fixture.display()));
        t.join(&t.mirror_url());
        t.sh("ckptctl mirror check; ckptctl mirror clone repo .");
        assert_eq!(facts(&t), fs::read_to_string(fixture.join("facts.txt")).unwrap());
        t.sh("ckptctl rewind --conversation-only; grep -r 'did first' ~/.claude; ckptctl check --deep");
        checked += 1;
    }
    assert!(checked > 0);
}

#[test]
#[ignore = "writes the fixtures of a release"]
fn record_this_release_of_the_mirror() {
    let t = Sandbox::laptop();
    t.configure("mirror.machine = 'laptop'\nmirror.secrets = true");
    t.sh("mkdir -p empty d; ln -s a link; echo x >d/x; chmod 750 d; yes | head -c 5M >large; seq 999 >text
        echo .env >.gitignore; echo K=1 >.env; save first; ckptctl mirror push
        git checkout -qb side; echo side >b; git commit -qam side; git tag -am note v1; echo stashed >b; git stash -q");
    t.turn(SESSION, "first", "echo one >a; echo more >>text");
    t.turn(SESSION, "second", "echo staged >a; git add a; echo edited >a");
    t.sh(r"printf '# Task\nPort the parser\n# Next\nEdit a:1\n' | ckptctl note write -; ckptctl mirror push");

    let version = t.read("../mirror/format").lines().next().unwrap().replace("ckpt mirror ", "");
    let fixture = fixtures().join(version);
    // A release that keeps the format adds nothing.
    if fixture.exists() {
        return;
    }
    fs::create_dir_all(&fixture).unwrap();
    t.sh(&format!("cp -R ../mirror '{}'", fixture.display()));
    fs::write(fixture.join("facts.txt"), facts(&t)).unwrap();
}
