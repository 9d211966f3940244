//! The client by itself, and against stand-ins for a service manager and an old daemon.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::Command;

struct Home {
    _dir: tempfile::TempDir,
    top: PathBuf,
    bin: PathBuf,
}

impl Home {
    /// The client is copied into a directory of this name, beside stand-ins that log their calls.
    fn with_programs_in(name: &str) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        let bin = top.join(name);
        let install = r#"mkdir "$1"; cd "$1"; cp "$2" .; for p in ckptd systemctl launchctl; do
                           printf '#!/bin/sh\necho %s "$@" >>"$HOME/calls"\n' $p >$p; chmod +x $p; done"#;
        assert!(
            Command::new("sh")
                .args(["-ec", install, "sh"])
                .arg(&bin)
                .arg(env!("CARGO_BIN_EXE_ckptctl"))
                .status()
                .unwrap()
                .success()
        );
        Self { _dir: dir, top, bin }
    }

    fn ckptctl(&self, arguments: &str) -> (String, String) {
        let mut command = Command::new(self.bin.join("ckptctl"));
        command
            .env_clear()
            .env("PATH", &self.bin)
            .env("HOME", &self.top)
            .env("CKPT_HOME", self.top.join("my store"));
        let output = command.args(arguments.split(' ')).output().unwrap();
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    }

    fn listen_as_the_daemon(&self) -> UnixListener {
        fs::create_dir(self.top.join("my store")).unwrap();
        UnixListener::bind(self.top.join("my store/ckptd.sock")).unwrap()
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.top.join(path)).unwrap()
    }
}

#[test]
fn the_unit_names_paths_with_spaces_and_is_enabled() {
    let home = Home::with_programs_in("my 100% bin");
    home.ckptctl("service install --manager systemd");
    let (unit, top) = (home.read(".config/systemd/user/ckptd.service"), home.top.display());
    for line in [
        "Type=notify".into(),
        "WatchdogSec=60".into(),
        format!(r#"ExecStart="{top}/my 100%% bin/ckptd""#),
        format!(r#"Environment="CKPT_HOME={top}/my store""#),
    ] {
        assert!(unit.lines().any(|found| found == line), "{line} is not in {unit}");
    }
    assert!(home.read("calls").starts_with(
        "systemctl --user daemon-reload\nsystemctl --user enable --now ckptd.service\n"
    ));

    assert!(home.ckptctl("service uninstall --manager systemd").0.contains("not installed"));
    assert!(home.read("calls").ends_with("disable --now ckptd.service\n"));
}

#[test]
fn the_launch_agent_is_a_plist_that_holds_paths_as_text() {
    let home = Home::with_programs_in("a <b> & c");
    home.ckptctl("service install --manager launchd");
    let agent = plist::Value::from_file(home.top.join("Library/LaunchAgents/dev.ckpt.ckptd.plist"))
        .unwrap()
        .into_dictionary()
        .unwrap();
    assert_eq!(agent["Label"].as_string(), Some("dev.ckpt.ckptd"));
    assert_eq!(
        agent["ProgramArguments"].as_array().unwrap()[0].as_string(),
        home.bin.join("ckptd").to_str()
    );
    assert_eq!(
        agent["EnvironmentVariables"].as_dictionary().unwrap()["CKPT_HOME"].as_string(),
        home.top.join("my store").to_str()
    );
    assert!(home.read("calls").contains("launchctl bootstrap gui/"));
}

#[test]
fn an_installed_service_is_started_through_its_manager() {
    let home = Home::with_programs_in("bin");
    home.ckptctl("service install");
    fs::write(home.top.join("calls"), "").unwrap();
    let (_, error) = home.ckptctl("status");
    assert!(error.contains("ended as soon as it started"), "{error}");
    let first_call = if cfg!(target_os = "macos") {
        "launchctl kickstart"
    } else {
        "systemctl --user start ckptd.service"
    };
    assert!(home.read("calls").starts_with(first_call));
}

#[test]
fn an_older_daemon_is_pointed_out() {
    let home = Home::with_programs_in("bin");
    let listener = home.listen_as_the_daemon();
    let old_daemon = std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        assert!(client.read(&mut [0; 4096]).unwrap() > 0);
        let body = r#"{"checkpoints": [], "next": null}"#;
        write!(
            client,
            "HTTP/1.1 200 OK\r\nckpt-version: 0.0.1\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
    });
    let (output, warning) = home.ckptctl("list");
    old_daemon.join().unwrap();
    assert!(
        output.contains("No checkpoints")
            && warning.contains("(0.0.1) is older")
            && warning.contains("daemon restart")
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_request_is_sent_again_only_if_an_ending_daemon_left_it_unread() {
    let home = Home::with_programs_in("bin");
    let listener = home.listen_as_the_daemon();
    let daemon = std::thread::spawn(move || {
        for room in [1, 4096] {
            assert!(listener.accept().unwrap().0.read(&mut vec![0; room]).unwrap() > 0);
        }
        listener
    });
    assert!(home.ckptctl("list").1.contains("lost the daemon"));
    let listener = daemon.join().unwrap();
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn wrong_usage_is_an_error_in_json_too() {
    let (reply, said) = Home::with_programs_in("bin").ckptctl("--json list --kind bogus");
    let reply: serde_json::Value = serde_json::from_str(&reply).unwrap();
    assert_eq!(reply["error"]["code"], "bad-request");
    assert!(
        reply["error"]["message"].as_str().unwrap().contains("bogus") && said.contains("bogus")
    );
}

#[test]
fn help_and_completions_need_no_daemon() {
    let home = Home::with_programs_in("bin");
    assert!(home.ckptctl("--help").0.contains("Go back:\n  restore "));
    assert!(home.ckptctl("completions bash").0.contains("--keep-index"));
    assert!(!home.top.join("calls").exists());
}
