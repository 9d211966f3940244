//! Protection from other users, untrusted repos and malicious names.

use std::os::unix::process::CommandExt;

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says, describe, require_root};

#[test]
#[ignore = "needs root"]
fn another_user_can_neither_use_the_socket_nor_read_the_store() {
    require_root();
    let t = Sandbox::watched();
    let as_nobody = |script: &str| {
        let output = t.script(script).uid(65534).gid(65534).output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    t.sh("chmod 755 ..");
    assert_says(&as_nobody("cat $CKPT_HOME/ckpt.db"), &["Permission denied"]);
    assert_says(&as_nobody("ckptctl list"), &["Permission denied"]);
    // The same holds after somebody has loosened the permissions.
    t.sh("chmod 755 $CKPT_HOME; chmod 666 $CKPT_HOME/ckptd.sock");
    assert_says(&as_nobody("cat $CKPT_HOME/ckpt.db-wal"), &["Permission denied"]);
    assert_says(&as_nobody("ckptctl list"), &["another user"]);
    #[cfg(target_os = "linux")]
    std::thread::scope(|threads| {
        threads.spawn(|| {
            rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(65534)).unwrap();
            assert_eq!(t.post("checkpoints", json!({})).unwrap_err()["code"], "forbidden");
        });
    });
}

#[test]
fn no_path_in_a_request_leaves_the_repo_or_enters_git() {
    let t = Sandbox::new();
    t.sh("mkdir ../outside d; echo mine >../outside/x; echo 1 >d/x; save A; rm -r d; ln -s ../outside d; echo 2 >a; save B");
    let before = [t.top.join("outside"), t.repo.join(".git")].map(|dir| describe(&dir));
    for path in [
        "../outside/x",
        "d/../../outside/x",
        t.top.join("outside/x").to_str().unwrap(),
        ".git/config",
        "a\0",
    ] {
        let (one, many) = (json!({"path": path}), json!([{"path": path}]));
        for (route, body) in [
            ("restore", json!({"ref": "A", "paths": many})),
            ("revert", json!({"ref": "B", "paths": many})),
            ("diff", json!({"from": "A", "paths": many})),
            ("file", json!({"ref": "A", "file": one})),
            ("log", json!({"file": one})),
            ("purge", json!({"file": one})),
        ] {
            let code = t.post(route, body).expect_err(route)["code"].take();
            assert!(
                ["outside-repo", "no-such-path", "bad-request"].contains(&code.as_str().unwrap()),
                "{route} {path}: {code}"
            );
        }
    }
    for dir in [t.repo.join(".git/new"), t.top.join("outside"), t.repo.join("d")] {
        let to = json!({"path": dir});
        assert!(
            t.post("restore", json!({"ref": "A", "to": to})).is_err()
                && t.post("export", json!({"ref": "A", "to": to})).is_err()
        );
        assert!(t.post("bisect/start", json!({"good": "A", "pid": 1, "scratch": to})).is_err());
    }
    // The link is replaced, and not written through.
    assert_eq!(t.sh("restore A -- d/x >/dev/null; test ! -L d; cat d/x"), "1\n");
    assert_eq!([t.top.join("outside"), t.repo.join(".git")].map(|dir| describe(&dir)), before);
}

#[test]
fn no_name_in_a_stored_tree_leaves_the_repo_or_enters_git() {
    for name in ["..", ".git", "../x", "/x", ""] {
        let t = Sandbox::new();
        t.sh("save A; ckptctl daemon stop");
        let before = describe(&t.repo.join(".git"));
        // One file, of mode 644 and two bytes.
        let tree = [
            &[1, 1, name.len() as u8],
            name.as_bytes(),
            &[0, 0xa4, 3, 0, 2],
            blake3::hash(b"a\n").as_bytes(),
        ]
        .concat();
        let id = blake3::hash(&tree);
        t.sql(&format!("INSERT INTO objects VALUES (x'{id}', 0, x'{}')", hex::encode(&tree)));
        t.sql(&format!("UPDATE checkpoints SET tree = x'{id}'"));
        for command in ["restore A", "restore A --to ../out/in", "ckptctl export A --git-tag"] {
            assert_says(&t.fails(command), &["not valid"]);
        }
        assert!(!t.has("../x") && !t.has("../out") && describe(&t.repo.join(".git")) == before);
    }
}

#[test]
fn a_path_in_gits_index_cannot_lead_a_capture_out_of_the_repo() {
    let t = Sandbox::new();
    t.sh("echo secret >../outside; save A; mkdir XX; touch XX/outside; git add XX; rm -r XX");
    let index = t.repo.join(".git/index");
    let crafted =
        bstr::ByteSlice::replace(&*std::fs::read(&index).unwrap(), "XX/outside", "../outside");
    std::fs::write(index, crafted).unwrap();
    t.sh("save B; ckptctl check --deep");
    assert_eq!(t.files_of("B"), t.files_of("A"));
}

#[test]
fn no_command_runs_a_program_from_an_untrusted_repos_configuration() {
    for format in ["", "--object-format=sha256"] {
        let t = Sandbox::empty().with_repo(format);
        t.sh(r#"printf '#!/bin/sh\ntouch %s/ran; cat' "$HOME" >../trap; chmod +x ../trap; trap=$PWD/../trap
            echo 1 >a; git add a; echo '* filter=x diff=x merge=x' >.gitattributes; mkdir .git/hooks2
            for hook in reference-transaction post-index-change post-checkout; do cp $trap .git/hooks/$hook; done
            for key in core.fsmonitor core.pager core.sshCommand core.alternateRefsCommand filter.x.clean filter.x.smudge filter.x.process \
                diff.external diff.x.textconv diff.x.command merge.x.driver gpg.program pager.log; do git config -f .git/more $key $trap; done
            git config -f .git/more log.showSignature true; git config include.path more
            printf '[triggers]\ntest_commands = ["%s"]\n[notes]\nreading_room = "../room"\n[retention]\nmax_age = "1s"\n' $trap >.ckpt.toml
            save A; echo 2 >a; save B; ckptctl note write --task x --next 'Edit a:1'; git -c include.path= --version
            for command in resume gaps wrap-up 'diff A B' 'log a -p' 'revert B -y' 'undo -y' 'restore A -y --head' 'check --repair' 'purge b -y'; do ckptctl $command; done"#);
        assert!(!t.has("../home/ran") && !t.has("../room"));
        assert_says(&t.sh("ckptctl status"), &["a repo cannot lower `retention.max_age`"]);
    }
}

#[test]
fn escape_sequences_in_names_and_notes_reach_the_terminal_as_text() {
    let mut t = Sandbox::new();
    t.env.push(("X", "x\u{1b}[31m\u{7}\u{9b}\r\u{202e}y"));
    t.sh(r#"mv ../repo "../$X"; mkdir ../repo"#);
    t.repo = t.top.join(t.env[0].1);
    t.sh(r#"git checkout -qb "$(printf 'b\302\233')"; save first; echo "$X" >"$X.bak"; echo "// $X smoke test pending" >c.rs; git add .; git commit -qm "$X""#);
    t.claude_prompt(t.env[0].1, t.env[0].1);
    t.claude_runs(t.env[0].1, t.env[0].1, r#"echo "$X" >>"$X.bak"; echo "$X"; false"#);
    let commands = r#"set +e; save "$X" -m "$X" --tag "$X"; ckptctl note write --task "$X" --next "Edit $X:1" --topic "$X" --format dated
        ckptctl sessions x; ckptctl show "$X"; ckptctl log "$X.bak" -p; ckptctl why "$X"; ckptctl cat "no$X" "$X"; ckptctl pin "$X"
        ckptctl revert --session x --dry-run; ckptctl purge "$X.bak" --dry-run; ckptctl export "$X" --git-tag; ckptctl run -- true "$X"
        ckptctl bisect --good first -- test ! -e "$X.bak"; echo "\"$X\" = 1" >.ckpt.toml
        for command in 'list --all-repos' sessions 'note list' 'note show' resume status doctor config 'gaps --since first' 'wrap-up --since first' \
            'diff first --stat' 'diff first --name-status' 'restore first --dry-run' 'prune --dry-run' 'check' 'unwatch'; do ckptctl $command; done
        cat $CKPT_HOME/ckptd.log"#;
    let (_, output, errors) = t.attempt(commands);
    for line in output.lines().chain(errors.lines()) {
        assert!(!line.contains(['\u{1b}', '\u{7}', '\u{9b}', '\r', '\u{202e}']), "{line:?}");
    }
    assert!(output.matches("\\u{1b}[31m").count() > 30);
}

/// A sandbox in which one directory is another user's. Only root can make one.
fn with_another_users(dir: &str) -> Sandbox {
    require_root();
    let t = Sandbox::new();
    t.sh(&format!("git config --global safe.directory '*'; mkdir sub; chown -R 65534 {dir}"));
    t
}

#[test]
#[ignore = "needs root"]
fn sudo_in_another_users_repo_is_refused_before_anything_starts() {
    let mut t = with_another_users(".");
    t.env.push(("SUDO_UID", "65534"));
    for command in [
        "ckptctl save",
        "cd sub; ckptctl restore --yes latest",
        "cd ..; ckptctl watch repo",
        "ckptd",
        "cd ..; ckptd --watch repo",
    ] {
        assert_says(&t.fails(command), &["runs as root", "without sudo"]);
    }
    assert_eq!(t.claude("s", "SessionEnd", serde_json::json!({})), "");
    assert_eq!(t.sh("ckptctl daemon stop >/dev/null; ls ../ckpt"), "config.toml\n");
}

#[test]
#[ignore = "needs root"]
fn root_keeps_no_store_in_another_users_home() {
    let t = with_another_users("../home");
    for command in [
        "unset CKPT_HOME; ckptctl save",
        "CKPT_HOME=$HOME/new ckptd",
        "SUDO_UID=65534 ckptctl save",
    ] {
        assert_says(&t.fails(command), &["runs as root", "without sudo"]);
    }
    assert_eq!(t.sh("find ../home -user 0"), "");
}

#[test]
#[ignore = "needs root"]
fn plain_root_works_in_another_users_repo_and_sudo_in_its_own() {
    let t = with_another_users(".");
    let saves = "save A >/dev/null; ckptctl cat A a";
    assert_eq!(t.sh(saves), "a\n");
    let own = "ckptctl daemon stop >/dev/null; mkdir ../own; cd ../own; echo own >a; export SUDO_UID=65534";
    assert_eq!(t.sh(&format!("{own}; {saves}")), "own\n");
}
